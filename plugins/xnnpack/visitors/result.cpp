#include <algorithm>

#include "visitors/visitors.hpp"

namespace ferrule::xnnpack {

Result result_of(const Node& node) {
  Result result{node.output()};
  if (const auto bounds = plugin::clamp_bounds_of(node)) {
    result.low = static_cast<float>(bounds->first);
    result.high = static_cast<float>(bounds->second);
  }
  if (!node.is_quantized() && node.target() != plugin::kQuantize) return result;
  const Quantization quantization = result.value.quantization();
  const int64_t low = quantization.quantize(result.low);
  const int64_t high = quantization.quantize(result.high);
  return {result.value, low == INT8_MIN ? -kInfinity : quantization.dequantize(low),
          high == INT8_MAX ? kInfinity : quantization.dequantize(high)};
}

Result claim_clamp(Builder& xnn, const Node& node) {
  const Result own = result_of(node);
  const std::optional<Node> next = xnn.visit().sole_user(own.value);
  if (!next || !plugin::clamp_bounds_of(*next) || next->output().dtype() != own.value.dtype() ||
      type_of(next->output()) != type_of(own.value))
    return own;
  const Result clamped = result_of(*next);
  const Result both{clamped.value, std::max(own.low, clamped.low), std::min(own.high, clamped.high)};
  // The library takes no range that holds a single number, such as the end of the int8 range alone.
  const Quantization quantization = node.is_quantized() ? own.value.quantization() : Quantization{};
  const bool is_wide =
      node.is_quantized() ? quantization.quantize(both.low) < quantization.quantize(both.high) : both.low < both.high;
  return is_wide && xnn.visit().claim(*next) ? both : own;
}

void give_clamped(Builder& xnn, const Node& node, const DimOrder& order, Operation operation) {
  const Result result = claim_clamp(xnn, node);
  operation.low = result.low;
  operation.high = result.high;
  xnn.give(result.value, order, xnn.add(std::move(operation), type_of(result.value)));
}

void give_requantized(Builder& xnn, const Result& result, const DimOrder& order, TensorId tensor) {
  xnn.give(result.value, order, xnn.clamp(tensor, type_of(result.value), result.low, result.high));
}

}  // namespace ferrule::xnnpack
