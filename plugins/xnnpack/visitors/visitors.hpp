#pragma once

#include <string_view>
#include <vector>

#include "builder.hpp"

namespace ferrule::xnnpack {

struct Row {
  std::string_view target;
  void (*visit)(Builder& xnn, const Node& node);
  Kind main_op;  ///< The row is declared only if the library has this.
  DTypeSet dtypes{DType::kFloat32};
  bool has_integer_nodes = false;
};

inline constexpr DTypeSet kFloat32{DType::kFloat32};
inline constexpr DTypeSet kBothDTypes{DType::kFloat32, DType::kInt8};

std::vector<Row> elementwise_visitors();
std::vector<Row> layer_visitors();
std::vector<Row> movement_visitors();

/// Where a node's result goes, and the real numbers that it is clamped to on the way.
struct Result {
  Value value;
  float low = -kInfinity;
  float high = kInfinity;
};

/// The node's own result, with the range of an integer node.
Result result_of(const Node& node);

/// The same, or else the result of a clamp behind it that nothing else needs, which is then claimed.
Result claim_clamp(Builder& xnn, const Node& node);

/// Adds the node's last operation, which must be of a kind that clamps its output, and gives the result.
void give_clamped(Builder& xnn, const Node& node, const DimOrder& order, Operation operation);

/// Gives a tensor that may still have its input's scale, or be outside the result's range.
void give_requantized(Builder& xnn, const Result& result, const DimOrder& order, TensorId tensor);

}  // namespace ferrule::xnnpack
