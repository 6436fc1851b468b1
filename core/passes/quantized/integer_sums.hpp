// How large the sums of an integer node can get, whatever its inputs hold.
#pragma once

#include <optional>
#include <string>

#include "core/graph/operator.hpp"

namespace ferrule::core {

/// The operands of a convolution or matrix product whose second factor may have a scale for each output channel.
std::optional<Product> layer_of(const Node& node);

/// Why a sum of the integer node may overflow, or nothing if none can in any order of its terms. Backends add up
/// products with a 16-bit factor in 48 bits, and everything else in 32.
std::string overflow_of(const Graph& graph, const Node& node);

}  // namespace ferrule::core
