#include "kernels/simd/quantize.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/quantize.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

template <class T>
void quantize_to(const Quantization& quantization, const float* input, T* output, int64_t count) {
  const hn::Rebind<std::make_unsigned_t<T>, Tag> narrow;
  const hn::RebindToUnsigned<Tag> bits;
  const Vector inverse = splat(static_cast<float>(1 / quantization.scale()));
  const int64_t zero_point = quantization.zero_point();
  const auto low = static_cast<float>(quantization.minimum - zero_point);
  const auto high = static_cast<float>(quantization.maximum - zero_point);
  const Vector for_nan = splat(std::clamp(static_cast<float>(-zero_point), low, high));
  const auto shift = hn::Set(bits, static_cast<uint32_t>(zero_point));
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    const Vector steps = load(input + at) * inverse;
    const Vector bounded = hn::IfThenElse(hn::IsNaN(steps), for_nan, clamp(steps, low, high));
    hn::StoreU(hn::TruncateTo(narrow, rounded_bits(bounded) + shift), narrow,
               reinterpret_cast<std::make_unsigned_t<T>*>(output + at));
  }
  for (; at < count; ++at) output[at] = static_cast<T>(quantization.quantize(input[at]));
}

template <class T>
void dequantize_from(const Quantization& quantization, const T* input, float* output, int64_t count) {
  const Vector scale = splat(static_cast<float>(quantization.scale()));
  const Vector zero_point = splat(static_cast<float>(quantization.zero_point()));
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    const auto stored = hn::PromoteTo(hn::RebindToSigned<Tag>(), hn::LoadU(hn::Rebind<T, Tag>(), input + at));
    store((hn::ConvertTo(kTag, stored) - zero_point) * scale, output + at);
  }
  for (; at < count; ++at) output[at] = quantization.dequantize(input[at]);
}

RowQuantizer::Choice quantize_over_range(const RowQuantizer& rule, const float* row, int8_t* output) {
  Vector lows = splat(0);
  Vector highs = splat(0);
  Vector poison = splat(0);
  for_each_vector(rule.length, [&](int64_t at, int64_t count) FERRULE_INLINE {
    const Vector numbers = load(row + at, count);
    lows = hn::Min(lows, numbers);
    highs = hn::Max(highs, numbers);
    poison = hn::Or(poison, numbers * splat(0));
  });
  const float low = hn::GetLane(hn::MinOfLanes(kTag, lows));
  const float range = hn::GetLane(hn::MaxOfLanes(kTag, highs)) - low;
  if (!hn::AllFalse(kTag, hn::IsNaN(poison)) || !std::isfinite(range)) {
    std::fill_n(output, rule.length, 0);
    return {std::numeric_limits<float>::quiet_NaN(), 0};
  }
  const float scale = std::max(range / (rule.maximum - rule.minimum), rule.smallest_scale);
  const float zero_point = std::clamp(rule.minimum - std::nearbyint(low / scale), rule.minimum, rule.maximum);
  const Words shift = splat_word(static_cast<int32_t>(zero_point));
  for_each_vector(rule.length, [&, inverse = splat(1 / scale)](int64_t at, int64_t count) FERRULE_INLINE {
    const Vector steps = clamp(load(row + at, count) * inverse, rule.minimum - zero_point, rule.maximum - zero_point);
    store_narrow(hn::BitCast(kWordTag, rounded_bits(steps)) + shift, output + at, count);
  });
  return {scale, static_cast<int8_t>(zero_point)};
}

void quantize_row(const Quantization& quantization, const float* input, DType dtype, void* output, int64_t count) {
  if (dtype == DType::kInt8) return quantize_to(quantization, input, static_cast<int8_t*>(output), count);
  if (dtype == DType::kUInt8) return quantize_to(quantization, input, static_cast<uint8_t*>(output), count);
  quantize_to(quantization, input, static_cast<int16_t*>(output), count);
}

void dequantize_row(const Quantization& quantization, DType dtype, const void* input, float* output, int64_t count) {
  if (dtype == DType::kInt8) return dequantize_from(quantization, static_cast<const int8_t*>(input), output, count);
  if (dtype == DType::kUInt8) return dequantize_from(quantization, static_cast<const uint8_t*>(input), output, count);
  dequantize_from(quantization, static_cast<const int16_t*>(input), output, count);
}

template <class T>
void widen_from(const T* input, int64_t count, int16_t zero_point, int16_t* output) {
  const hn::ScalableTag<int16_t> wide;
  const auto lanes = static_cast<int64_t>(hn::Lanes(wide));
  for (int64_t at = 0; at < count && count < lanes; ++at) output[at] = static_cast<int16_t>(input[at] - zero_point);
  for (int64_t next = 0; next < count && count >= lanes; next += lanes) {
    const int64_t at = std::min(next, count - lanes);
    const auto stored = hn::PromoteTo(wide, hn::LoadU(hn::Rebind<T, decltype(wide)>(), input + at));
    hn::StoreU(stored - hn::Set(wide, zero_point), wide, output + at);
  }
}

void widen_row(DType dtype, const void* input, int64_t count, int16_t zero_point, int16_t* output) {
  if (dtype == DType::kInt8) return widen_from(static_cast<const int8_t*>(input), count, zero_point, output);
  widen_from(static_cast<const uint8_t*>(input), count, zero_point, output);
}

void flip_row(uint8_t mask, const uint8_t* input, int64_t count, uint8_t* output) {
  const hn::CappedTag<uint8_t, 32> bytes;
  const auto lanes = static_cast<int64_t>(hn::Lanes(bytes));
  for (int64_t at = 0; at < count && count < lanes; ++at) output[at] = input[at] ^ mask;
  for (int64_t next = 0; next < count && count >= lanes; next += lanes) {
    const int64_t at = std::min(next, count - lanes);
    hn::StoreU(hn::Xor(hn::LoadU(bytes, input + at), hn::Set(bytes, mask)), bytes, output + at);
  }
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(quantize_over_range);
HWY_EXPORT(quantize_row);
HWY_EXPORT(dequantize_row);
HWY_EXPORT(widen_row);
HWY_EXPORT(flip_row);

void quantize(const Quantization& quantization, const float* input, DType dtype, void* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(quantize_row)(quantization, input, dtype, output, count);
}

RowQuantizer::Choice RowQuantizer::operator()(const float* row, int8_t* output) const {
  return HWY_DYNAMIC_DISPATCH(quantize_over_range)(*this, row, output);
}

void dequantize(const Quantization& quantization, DType dtype, const void* input, float* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(dequantize_row)(quantization, dtype, input, output, count);
}

void widen(DType dtype, const void* input, int64_t count, int16_t zero_point, int16_t* output) {
  HWY_DYNAMIC_DISPATCH(widen_row)(dtype, input, count, zero_point, output);
}

void flip_bits(uint8_t mask, const void* input, int64_t count, void* output) {
  HWY_DYNAMIC_DISPATCH(flip_row)(mask, static_cast<const uint8_t*>(input), count, static_cast<uint8_t*>(output));
}

}  // namespace ferrule::kernels::simd
#endif
