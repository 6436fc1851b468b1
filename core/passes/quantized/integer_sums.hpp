// How large the sums of an integer node can get, whatever its inputs hold.
#pragma once

#include <optional>
#include <string>

#include "core/graph/graph.hpp"

namespace ferrule::core {

/// Where the arguments of a convolution or matrix product stand.
struct Layer {
  size_t input;
  size_t weight;
  std::optional<size_t> bias;
  int32_t output_axis;  ///< of the weight
};

/// Of the operators whose second factor may have a scale for each output channel.
std::optional<Layer> layer_of(const Node& node);

/// Why a sum of the integer node may overflow, or nothing if none can in any order of its terms. Backends add up
/// products with a 16-bit factor in 48 bits, and everything else in 32.
std::string overflow_of(const Graph& graph, const Node& node);

}  // namespace ferrule::core
