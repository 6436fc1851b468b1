// What a backend works out from an integer convolution or matrix product, whichever kernel sums it.
#pragma once

#include <optional>
#include <vector>

#include "ferrule/plugin.hpp"
#include "kernels/simd/compressed/finish.hpp"
#include "kernels/tensor_view.hpp"

namespace ferrule::kernels::simd {

/// Declines any other layer.
void require_bytes(plugin::Value input, plugin::Value weight, plugin::Value result);

/// A chain's result, with the range that the chain leaves it.
struct IntegerResult {
  plugin::Value value;
  Quantization quantization;
};

/// Claims a clamp behind the layer that only narrows the range.
IntegerResult claim_clamp(plugin::Visit& visit, const plugin::Node& node);

struct IntegerEpilogue {
  IntegerResult own;
  std::optional<size_t> residual{};  ///< its place among the step's inputs
  std::optional<Requantization::Addition> addition{};
};

/// Claims the clamps and the addition of another tensor of bytes behind the layer, and gives their result.
IntegerEpilogue claim_integer_epilogue(plugin::Visit& visit, const plugin::Node& node, const DimOrder& order);

Requantization requantization_of(plugin::Value input, plugin::Value weight, const std::optional<plugin::Value>& bias,
                                 const IntegerEpilogue& epilogue, int64_t channels);

/// For each output channel, as an int8 weight would have it.
std::vector<int8_t> zero_points_of(plugin::Value weight, int64_t channels);

/// For a kernel that multiplies the stored numbers: takes the input's zero times each column's weights off the starts.
/// `filters` is the weight as [groups, columns, depth...].
void take_off_zero(plugin::Host host, plugin::Value weight, const TensorView& filters, int32_t zero,
                   std::vector<int32_t>& starts);

}  // namespace ferrule::kernels::simd
