// What makes an operation valid. The visitors and the reader both check by these, and each throws the rule broken.
#pragma once

#include "format/graph.hpp"

namespace ferrule::tosa {

/// The types that decide which profile or extension an operation belongs to.
struct Signature {
  Type input;
  Type result;
  Type weight = Type::UNKNOWN;
};

/// Throws for an operator that is in neither profile.
void check_is_known(Op op);

/// Checks the number and the types of the inputs. With an UNKNOWN result, takes the first that the operator can give.
Signature signature_of(const Graph& graph, const Operation& operation, Type result);

/// Checks all else, level 8K included. The types must have been checked.
Ints result_shape(const Graph& graph, const Operation& operation, Type result);

/// Checks the shape against level 8K.
void check_tensor(const Tensor& tensor);

/// Level 8K's limit on the inputs of CONCAT.
inline constexpr size_t kLongestList = 64;

}  // namespace ferrule::tosa
