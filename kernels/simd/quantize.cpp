#include "kernels/simd/quantize.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/quantize.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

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

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(quantize_row);
HWY_EXPORT(dequantize_row);

void quantize(const Quantization& quantization, const float* input, DType dtype, void* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(quantize_row)(quantization, input, dtype, output, count);
}

void dequantize(const Quantization& quantization, DType dtype, const void* input, float* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(dequantize_row)(quantization, dtype, input, output, count);
}

}  // namespace ferrule::kernels::simd
#endif
