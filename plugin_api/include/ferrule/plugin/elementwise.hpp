// What visitors of element-wise nodes have in common.
#pragma once

#include <limits>
#include <optional>
#include <utility>

#include "ferrule/plugin/node.hpp"

namespace ferrule::plugin {

/// The order for the result that costs the fewest conversions.
inline DimOrder elementwise_order(const Node& node) {
  for (const FerruleArgument* argument : node.arguments()) {
    if (argument->kind != FERRULE_ARGUMENT_TENSOR) continue;
    const Value operand(argument->value);
    if (!operand.is_constant() && operand.shape() == node.output().shape()) return operand.order();
  }
  return contiguous_order(node.output().rank());
}

/// The bounds of a ReLU, hardtanh or clamp. A missing one is infinite.
inline std::optional<std::pair<double, double>> clamp_bounds_of(const Node& node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (node.target() == "aten.relu.default") return std::pair(0.0, kInfinity);
  if (node.target() == "aten.hardtanh.default") return std::pair(node.number("min_val"), node.number("max_val"));
  if (node.target() != "aten.clamp.default") return {};
  return std::pair(node.number_or("min", -kInfinity), node.number_or("max", kInfinity));
}

}  // namespace ferrule::plugin
