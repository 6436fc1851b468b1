#include "kernels/simd/compressed/finish.hpp"

#include "kernels/simd/activation.hpp"
#include "kernels/simd/compressed/strip.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/compressed/finish.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

/// A float of this size has a whole number in its lowest bits, so adding it rounds.
constexpr float kRounder = 0x1.8p23F;

/// Rounds a product and keeps it in a range, with kRounder and the zero point added.
struct Rounding {
  HWY_INLINE explicit Rounding(const Requantization::Range& range)
      : zero(splat(kRounder + range.zero_point)),
        low(splat(kRounder + range.minimum)),
        high(splat(kRounder + range.maximum)) {}

  HWY_INLINE Vector within(Vector shifted) const { return hn::Min(hn::Max(shifted, low), high); }

  Vector zero;
  Vector low;
  Vector high;
};

/// Stores the lowest byte of each lane of `Count` vectors, which lie side by side.
template <size_t Count>
HWY_INLINE void store_bytes(const Bundle<Count>& floats, uint8_t* to) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (Count == 4) {
    const auto low = [&](size_t at) FERRULE_INLINE { return hn::And(bits_of(floats[at]), splat_word(0xFF)).raw; };
    const __m256i mixed = _mm256_packus_epi16(_mm256_packs_epi32(low(0), low(1)), _mm256_packs_epi32(low(2), low(3)));
    return store_words(Words{_mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))}, to);
  }
#endif
  FERRULE_UNROLL for (size_t at = 0; at < Count; ++at) store_narrow(bits_of(floats[at]), to + at * kLanes);
}

/// `change(sums, scales, at, count)` gives the shifted numbers for the vector at that element of the output.
template <class Change>
HWY_INLINE void write_bytes(const StripSums strip, const float* scales, uint8_t* output, const Change& change) {
  const auto* const sums = static_cast<const int32_t*>(strip.sums);
  const auto numbers_at = [&](int64_t row, int64_t column, int64_t count) FERRULE_INLINE {
    const Words words = load_words(sums + row * strip.sum_stride + column);
    return change(strip.are_floats ? floats_in(words) : hn::ConvertTo(kTag, words), load(scales + column),
                  row * strip.output_stride + column, count);
  };
  if (strip.columns == kStripBlocks * kLanes) {
    for (int64_t row = 0; row < strip.height; ++row) {
      Bundle<kStripBlocks> numbers;
      FERRULE_UNROLL for (int64_t at = 0; at < kStripBlocks; ++at) numbers[at] = numbers_at(row, at * kLanes, kLanes);
      store_bytes(numbers, output + row * strip.output_stride);
    }
    return;
  }
  for_each_vector(strip.columns, [&](int64_t column, int64_t count) FERRULE_INLINE {
    for (int64_t row = 0; row < strip.height; ++row)
      store_narrow(bits_of(numbers_at(row, column, count)), output + row * strip.output_stride + column, count);
  });
}

template <class T>
void write_sums_with(const StripSums& strip, const Requantization& change, const Requantization::Addition& addition,
                     const T* residual, uint8_t* output) {
  const Rounding own(change.range);
  const Rounding result(addition.result);
  write_bytes(strip, &change.scales[strip.first_column], output,
              [=, zero_point = splat(addition.zero_point), scale = splat(addition.scale),
               own_scale = splat(addition.own_scale)](Vector sums, Vector scales, int64_t at, int64_t count)
                  FERRULE_INLINE {
                    const Vector layer = own.within(hn::MulAdd(sums, scales, own.zero)) - own.zero;
                    const Vector other = hn::ConvertTo(kTag, load_narrow(residual + at, count)) - zero_point;
                    return result.within(hn::MulAdd(layer, own_scale, other * scale) + result.zero);
                  });
}

void requantize_strip(const StripSums& strip, const Requantization& change, const std::byte* residual,
                      std::byte* output) {
  auto* const bytes = reinterpret_cast<uint8_t*>(output);
  if (change.addition && change.addition->dtype == DType::kInt8)
    return write_sums_with(strip, change, *change.addition, reinterpret_cast<const int8_t*>(residual), bytes);
  if (change.addition)
    return write_sums_with(strip, change, *change.addition, reinterpret_cast<const uint8_t*>(residual), bytes);
  write_bytes(strip, &change.scales[strip.first_column], bytes,
              [own = Rounding(change.range)](Vector sums, Vector scales, int64_t /*at*/, int64_t /*count*/)
                  FERRULE_INLINE { return own.within(hn::MulAdd(sums, scales, own.zero)); });
}

void finish_strip(const StripSums& strip, const float* row_scales, const Finish& finish, float* output) {
  auto* const sums = static_cast<float*>(strip.sums);
  const int64_t columns = strip.columns;
  const plugin::Activation activation = finish.activation.value_or(plugin::Activation{});
  const bool only_clamps = activation.kind == plugin::Activation::Kind::kClamp;
  const plugin::Activation bounds = only_clamps ? activation : plugin::Activation{};
  // Any other activation reads the rows again, so they are moved together for it.
  const auto [target, stride] = only_clamps ? std::pair(output, strip.output_stride) : std::pair(sums, columns);
  for (int64_t row = 0; row < strip.height; ++row) {
    const Vector scale = splat(row_scales != nullptr ? row_scales[row] : 1);
    const float* const residual = finish.from(0, row * strip.output_stride).residual;
    for_each_vector(columns,
                    [&, bias = finish.bias, to = target + row * stride](int64_t at, int64_t count) FERRULE_INLINE {
                      Vector result = load(sums + row * strip.sum_stride + at) * scale;
                      if (bias != nullptr) result = result + load(bias + at, count);
                      if (residual != nullptr) result = result + load(residual + at, count);
                      store(clamp(result, bounds.low, bounds.high), to + at, count);
                    });
  }
  if (!only_clamps) activate(activation, sums, output, columns, strip.height, strip.output_stride);
  if (finish.gate != nullptr) apply_gate(finish.gate, output, columns, strip.height, strip.output_stride);
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(requantize_strip);
HWY_EXPORT(finish_strip);

void requantize(const StripSums& strip, const Requantization& change, const std::byte* residual, std::byte* output) {
  HWY_DYNAMIC_DISPATCH(requantize_strip)(strip, change, residual, output);
}

void requantize_rows(void* sums, bool are_floats, int64_t rows, int64_t channels, const Requantization& change,
                     const std::byte* residual, std::byte* output) {
  constexpr int64_t kRows = 16;
  const int64_t width = kStripBlocks * lane_count();
  for (int64_t row = 0; row < rows; row += kRows) {
    for (int64_t column = 0; column < channels; column += width) {
      const int64_t corner = row * channels + column;
      requantize({static_cast<int32_t*>(sums) + corner, channels, std::min(kRows, rows - row), column,
                  std::min(width, channels - column), channels, are_floats},
                 change, residual != nullptr ? residual + corner : nullptr, output + corner);
    }
  }
}

void finish_floats(const StripSums& strip, const float* row_scales, const Finish& finish, float* output) {
  HWY_DYNAMIC_DISPATCH(finish_strip)(strip, row_scales, finish, output);
}

}  // namespace ferrule::kernels::simd
#endif
