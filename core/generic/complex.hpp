// Operators on complex tensors, which are held as view_as_real shows them.
#pragma once

#include <vector>

#include "core/operators/builder.hpp"

namespace ferrule::core {

/// `is_complex` says which of the call's tensors are, in the order of Node::inputs. Throws if the operator is not one
/// that can be worked out from the real and imaginary parts.
ValueIds call_on_complex(Builder& builder, const Node& call, const std::vector<bool>& is_complex);

}  // namespace ferrule::core
