#include "requantize.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ferrule::tosa {
namespace {

/// scale = multiplier / 2^shift, with as many of the multiplier's bits in use as the limit on the shift allows.
std::pair<double, int> fixed_point(double scale, int bits) {
  constexpr int kLargestShift = 62;
  int exponent = 0;
  std::frexp(scale, &exponent);
  int shift = std::min(bits - exponent, kLargestShift);
  if (std::nearbyint(std::ldexp(scale, shift)) == std::ldexp(1, bits)) --shift;
  require(shift >= 2, "the ratio of its scales, ", scale, ", is too large for RESCALE");
  return {std::nearbyint(std::ldexp(scale, shift)), shift};
}

}  // namespace

Quantization quantization_of(Value value) {
  Quantization quantization = value.quantization();
  const int64_t offset = offset_of(value.dtype());
  for (int64_t& zero_point : quantization.zero_points) zero_point -= offset;
  quantization.minimum -= offset;
  quantization.maximum -= offset;
  return quantization;
}

double zero_point_of(const Node& node, Value value) {
  if (!node.is_quantized()) return 0;
  const auto [lowest, highest] = std::ranges::minmax(quantization_of(value).zero_points);
  require(lowest == highest, "TOSA takes one zero point for all channels, and those of ", value.name(), " differ");
  return static_cast<double>(lowest);
}

double reach_of(Value value) {
  const auto [least, most] = std::ranges::minmax(value.quantization().zero_points);
  return static_cast<double>(std::max(most - lowest_of(value.dtype()), highest_of(value.dtype()) - least));
}

Term rescale(Term input, const std::vector<double>& scales, int64_t input_zero, Type result, int64_t output_zero,
             std::optional<double> reach) {
  const bool scale32 = input.type() != Type::INT48;
  const double held = scale32 ? -static_cast<double>(lowest_of(dtype_of(input.type())) - std::abs(input_zero)) : 0x1p47;
  const double largest = std::min(reach.value_or(held), held);
  std::vector<double> multipliers;
  std::vector<double> shifts;
  for (const double scale : scales) {
    const auto [multiplier, shift] = fixed_point(scale, scale32 ? 31 : 15);
    // These are the conditions of apply_scale_32 and apply_scale_16 in the specification.
    require(scale32 ? shift >= 32 || largest < std::ldexp(1, shift - 1) : largest * scale < 0x1p30,
            "the ratio of its scales, ", scale, ", is too large for RESCALE of numbers up to ", largest);
    multipliers.push_back(multiplier);
    shifts.push_back(shift);
  }
  return input.apply(Op::RESCALE,
                     {input.list(scale32 ? Type::INT32 : Type::INT16, multipliers), input.list(Type::INT8, shifts),
                      input.list(input.type(), {static_cast<double>(input_zero)}),
                      input.list(result, {static_cast<double>(output_zero)})},
                     {.scale32 = scale32, .per_channel = scales.size() > 1}, result);
}

Term widen(Term term, Value value, double factor) {
  return rescale(term, {factor}, quantization_of(value).zero_point(), Type::INT32, 0);
}

Term quantize_as(Value result, Term sums, std::vector<double> scales, double reach) {
  const Quantization to = quantization_of(result);
  for (double& scale : scales) scale /= to.scale();
  return clamp_to_range(rescale(sums, scales, 0, type_of(result.dtype()), to.zero_point(), reach), result);
}

Term requantize(Term term, Value value, Value result) {
  const Quantization from = quantization_of(value);
  const Quantization to = quantization_of(result);
  const Type type = type_of(result.dtype());
  if (from.means_the_same_as(to) && term.type() == type) return term;
  return rescale(term, {from.scale() / to.scale()}, from.zero_point(), type, to.zero_point());
}

Term clamp_to_range(Term term, Value result) {
  const Quantization to = quantization_of(result);
  const DType dtype = dtype_of(term.type());
  if (to.minimum == lowest_of(dtype) && to.maximum == highest_of(dtype)) return term;
  return term.clamp(static_cast<double>(to.minimum), static_cast<double>(to.maximum));
}

Term as_result(const Node& node, Term term, Value value) {
  return node.is_quantized() ? clamp_to_range(requantize(term, value, node.output()), node.output()) : term;
}

double common_scale(Value left, Value right) {
  // An int8 less its zero point has 9 bits, and an int16 has 16. The sum must stay below 2^30.
  const bool is_narrow = size_of(left.dtype()) == 1 && size_of(right.dtype()) == 1;
  return std::max(left.quantization().scale(), right.quantization().scale()) / (is_narrow ? 0x1p19 : 0x1p13);
}

}  // namespace ferrule::tosa
