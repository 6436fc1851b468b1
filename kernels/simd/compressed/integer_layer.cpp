#include "kernels/simd/compressed/integer_layer.hpp"

#include <cfloat>
#include <string>

#include "kernels/simd/compressed/strip.hpp"

namespace ferrule::kernels::simd {

using plugin::Node;
using plugin::Value;
using plugin::Visit;

namespace {

template <class T>
T of_channel(const std::vector<T>& list, int64_t channel) {
  return list[channel % std::ssize(list)];
}

Requantization::Range range_of(const Quantization& quantization) {
  return {static_cast<float>(quantization.zero_point()), static_cast<float>(quantization.minimum),
          static_cast<float>(quantization.maximum)};
}

struct Residual {
  Value value;
  IntegerResult sum;
};

/// Claims an addition of the layer's result and another tensor of bytes, and a clamp behind that.
std::optional<Residual> claim_residual(Visit& visit, Value result) {
  const std::optional<Node> next = visit.sole_user(result);
  if (!next || next->target() != "aten.add.Tensor" || !next->is_quantized()) return {};
  const Value other = next->value(next->value("self") == result ? "other" : "self");
  const Value sum = next->output();
  if (other == result || other.shape() != result.shape() || !other.is_quantized() || size_of(other.dtype()) != 1 ||
      size_of(sum.dtype()) != 1 || !visit.claim(*next))
    return {};
  return Residual{other, claim_clamp(visit, *next)};
}

Requantization::Addition addition_of(const Residual& residual, const Quantization& own) {
  const Quantization other = residual.value.quantization();
  const double scale = residual.sum.quantization.scale();
  return {residual.value.dtype(), static_cast<float>(other.zero_point()), static_cast<float>(other.scale() / scale),
          static_cast<float>(own.scale() / scale), range_of(residual.sum.quantization)};
}

}  // namespace

void require_bytes(Value input, Value weight, Value result) {
  plugin::require(size_of(input.dtype()) == 1 && size_of(weight.dtype()) == 1 && size_of(result.dtype()) == 1,
                  "its integer layers are all in int8 or uint8");
  plugin::require(weight.is_constant(), "the weight of an integer layer must be constant");
}

IntegerResult claim_clamp(Visit& visit, const Node& node) {
  const Quantization own = node.output().quantization();
  const std::optional<Node> next = visit.sole_user(node.output());
  const auto bounds = next ? clamp_bounds_of(*next) : std::nullopt;
  if (!next || !bounds || !next->is_quantized() || next->output().dtype() != node.output().dtype() ||
      !next->output().quantization().means_the_same_as(own) || !visit.claim(*next))
    return {node.output(), own};
  const Quantization after = next->output().quantization();
  Quantization both = own;
  for (int64_t* end : {&both.minimum, &both.maximum})
    *end = std::clamp(*end, after.quantize(bounds->first), after.quantize(bounds->second));
  return {next->output(), both};
}

IntegerEpilogue claim_integer_epilogue(Visit& visit, const Node& node, const DimOrder& order) {
  const IntegerResult own = claim_clamp(visit, node);
  const std::optional<Residual> residual = claim_residual(visit, own.value);
  visit.give(residual ? residual->sum.value : own.value, order);
  if (!residual) return {own};
  visit.allow_reuse(residual->sum.value, residual->value);
  return {own, visit.take(residual->value, order), addition_of(*residual, own.quantization)};
}

Requantization requantization_of(Value input, Value weight, const std::optional<Value>& bias,
                                 const IntegerEpilogue& epilogue, int64_t channels) {
  const Quantization& to = epilogue.own.quantization;
  const std::vector<double> weight_scales = weight.quantization().scales;
  const double ratio = input.quantization().scale() / to.scale();
  const int64_t padded = channels + kStripBlocks * lane_count();
  Requantization change{std::vector<int32_t>(padded), std::vector<float>(padded), range_of(to), epilogue.addition};
  for (int64_t channel = 0; channel < channels; ++channel) {
    change.starts[channel] = bias ? bias->constant<int32_t>()[channel] : 0;
    change.scales[channel] = static_cast<float>(std::min<double>(ratio * of_channel(weight_scales, channel), FLT_MAX));
  }
  return change;
}

std::vector<int8_t> zero_points_of(Value weight, int64_t channels) {
  const std::vector<int64_t> given = weight.quantization().zero_points;
  std::vector<int8_t> zero_points(channels);
  for (int64_t channel = 0; channel < channels; ++channel)
    zero_points[channel] = static_cast<int8_t>(of_channel(given, channel) - lowest_of(weight.dtype()) + INT8_MIN);
  return zero_points;
}

void take_off_zero(plugin::Host host, Value weight, const TensorView& filters, int32_t zero,
                   std::vector<int32_t>& starts) {
  if (zero == 0) return;
  const int64_t channels = filters.shape[0] * filters.shape[1];
  std::string name = "sums";
  for (int64_t dim = 0; dim < filters.rank; ++dim)
    name += " " + std::to_string(filters.shape[dim]) + " by " + std::to_string(filters.strides[dim]);
  const auto* sums = static_cast<const int32_t*>(host.pack(weight, name, channels * sizeof(int32_t), [&](void* to) {
    sum_columns(host, filters.at(weight.constant<std::byte>()), static_cast<int32_t*>(to));
  }));
  for (int64_t channel = 0; channel < channels; ++channel)
    starts[channel] = static_cast<int32_t>(starts[channel] - int64_t{zero} * sums[channel]);
}

}  // namespace ferrule::kernels::simd
