// Float vectors and their maths, compiled once for each instruction set. Infinities and NaN behave as in PyTorch.
#if defined(FERRULE_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_VECTOR_INL_H
#undef FERRULE_SIMD_VECTOR_INL_H
#else
#define FERRULE_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <numbers>

/// Before a loop over an array of vectors, which stays in registers only if the loop counts an index and is unrolled.
#define FERRULE_UNROLL _Pragma("GCC unroll 36")
/// For a lambda in an inner loop, which GCC would otherwise call.
#define FERRULE_INLINE __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
inline constexpr Tag kTag;
inline constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kTag));
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector splat(float value) { return hn::Set(kTag, value); }

/// Touches only `count` floats, if that is less than a vector. The other lanes are `rest`.
HWY_INLINE Vector load(const float* from, int64_t count = kLanes, float rest = 0) {
  if (HWY_LIKELY(count >= kLanes)) return hn::LoadU(kTag, from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // Only these have masked loads that touch nothing past the mask.
  const auto mask = hn::FirstN(kTag, std::max<int64_t>(count, 0));
  return hn::IfThenElse(mask, hn::MaskedLoad(mask, kTag, from), splat(rest));
#else
  std::array<float, kLanes> lanes;
  for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] = lane < count ? from[lane] : rest;
  return hn::LoadU(kTag, lanes.data());
#endif
}

HWY_INLINE void store(Vector vector, float* to, int64_t count = kLanes) {
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(vector, kTag, to);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(vector, hn::FirstN(kTag, std::max<int64_t>(count, 0)), kTag, to);
#else
  std::array<float, kLanes> lanes;
  hn::StoreU(vector, kTag, lanes.data());
  for (int64_t lane = 0; lane < count; ++lane) to[lane] = lanes[lane];
#endif
}

/// Keeps the compiler from taking a pointer apart again, which would cost an addition at each use.
template <class T>
HWY_INLINE void keep_in_register(T*& pointer) {
  asm("" : "+r"(pointer));
}

/// Into the second-level cache. Any address will do.
HWY_INLINE void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

/// Walks through the next weights at the pace that covers them by the end of a strip.
struct Lookahead {
  uintptr_t address;
  uintptr_t step;  ///< for each two steps of depth

  HWY_INLINE void advance() {
    prefetch(address);
    address += step;
  }
};

/// sum += left * right, for a loop that needs nearly every register. With AVX2's sixteen, GCC would move such sums
/// about and spill some, which costs a tenth of the speed.
HWY_INLINE void accumulate(Vector& sum, Vector left, Vector right) {
#if HWY_TARGET == HWY_AVX2
  __m256 raw = sum.raw;
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(raw) : "x"(left.raw), "x"(right.raw));
  sum = Vector{raw};
#else
  sum = hn::MulAdd(left, right, sum);
#endif
}

/// Calls `body(at, count)` for each vector's worth. The count is a constant for all but the last.
template <class Body>
HWY_INLINE void for_each_vector(int64_t length, const Body& body) {
  int64_t at = 0;
  for (; at + kLanes <= length; at += kLanes) body(at, kLanes);
  if (at < length) body(at, length - at);
}

HWY_INLINE Vector maximum(Vector left, Vector right) {
  return hn::IfThenElse(hn::Or(left > right, hn::IsNaN(left)), left, right);
}
HWY_INLINE Vector minimum(Vector left, Vector right) {
  return hn::IfThenElse(hn::Or(left < right, hn::IsNaN(left)), left, right);
}

HWY_INLINE Vector clamp(Vector x, float low, float high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
  return hn::Min(splat(high), hn::Max(splat(low), x));  // These pass on a NaN in their second operand.
#else
  return hn::IfThenElse(x < splat(low), splat(low), hn::IfThenElse(x > splat(high), splat(high), x));
#endif
}

/// Rounds a number below 2^22 to a whole one, ties to even, which is then in the lowest 22 bits.
HWY_INLINE auto rounded_bits(Vector x) { return hn::BitCast(hn::RebindToUnsigned<Tag>(), x + splat(0x1.8p23F)); }

/// Several vectors that take each step of a formula together. One alone would wait for its own results.
template <size_t Count>
using Bundle = std::array<Vector, Count>;

template <class Function, size_t Count, class... Bundles>
HWY_INLINE Bundle<Count> each(const Function& function, const Bundle<Count>& first, const Bundles&... rest) {
  Bundle<Count> results;
  FERRULE_UNROLL for (size_t at = 0; at < Count; ++at) results[at] = function(first[at], rest[at]...);
  return results;
}

/// Coefficients from the highest power down.
template <size_t Count, class... Rest>
HWY_INLINE Bundle<Count> polynomial(const Bundle<Count>& xs, float highest, Rest... rest) {
  Bundle<Count> sums = each([=](Vector /*x*/) FERRULE_INLINE { return splat(highest); }, xs);
  const auto step = [&](float next) FERRULE_INLINE {
    sums = each([=](Vector sum, Vector x) FERRULE_INLINE { return hn::MulAdd(sum, x, splat(next)); }, sums, xs);
  };
  (step(rest), ...);
  return sums;
}

template <class... Coefficients>
HWY_INLINE Vector polynomial(Vector x, Coefficients... coefficients) {
  return polynomial(Bundle<1>{x}, coefficients...)[0];
}

/// Applies a function of bundles to `count` vectors, which lie so many floats apart on each side.
template <class Function>
HWY_INLINE void map_in_bundles(const float* input, int64_t input_step, float* output, int64_t output_step,
                               int64_t count, const Function& function) {
  for (; count >= 4; count -= 4, input += 4 * input_step, output += 4 * output_step) {
    Bundle<4> bundle;
    FERRULE_UNROLL for (int64_t at = 0; at < 4; ++at) bundle[at] = load(input + at * input_step);
    bundle = function(bundle);
    FERRULE_UNROLL for (int64_t at = 0; at < 4; ++at) store(bundle[at], output + at * output_step);
  }
  for (int64_t at = 0; at < count; ++at)
    store(function(Bundle<1>{load(input + at * input_step)})[0], output + at * output_step);
}

HWY_INLINE Vector exp(Vector x) {
  // x = n ln 2 + r, with ln 2 in two parts so that the first product is exact.
  const Vector bounded = hn::Min(hn::Max(x, splat(-105)), splat(89));
  const auto n = hn::NearestInt(bounded * splat(std::numbers::log2e_v<float>));
  const Vector whole = hn::ConvertTo(kTag, n);
  const Vector r = hn::MulAdd(whole, splat(2.12194440e-4F), hn::NegMulAdd(whole, splat(0.693359375F), bounded));
  const Vector power = polynomial(r, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F);
  // 2^n goes in as two factors, so that the result can overflow and underflow by itself.
  const auto bias = hn::Set(hn::RebindToSigned<Tag>(), 127);
  const auto half = hn::ShiftRight<1>(n);
  const Vector first = hn::BitCast(kTag, hn::ShiftLeft<23>(half + bias));
  const Vector second = hn::BitCast(kTag, hn::ShiftLeft<23>(n - half + bias));
  return hn::IfThenElse(hn::IsNaN(x), x, power * first * second);
}

/// 2^x within 2e-7, for x from -127, which gives zero, to 128, which gives infinity.
template <size_t Count>
HWY_INLINE Bundle<Count> bounded_exp2(const Bundle<Count>& xs) {
  // The addition rounds to a whole number, and leaves it with the exponent's bias in the lowest bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  const auto rounded = each([](Vector x) FERRULE_INLINE { return x + splat(kRounder); }, xs);
  const auto rests =
      each([](Vector x, Vector whole) FERRULE_INLINE { return x - (whole - splat(kRounder)); }, xs, rounded);
  return each(
      [](Vector power, Vector whole) FERRULE_INLINE {
        return power * hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), whole)));
      },
      polynomial(rests, 0.00132647352F, 0.00967151753F, 0.0555073377F, 0.24022242F, 0.693146978F, 1.0F), rounded);
}

/// exp(x * factor). Its relative error grows with |x|, which does no harm where the result joins a sum with 1.
template <size_t Count>
HWY_INLINE Bundle<Count> quick_exp(const Bundle<Count>& xs, float factor = 1) {
  return bounded_exp2(each(
      [=](Vector x) FERRULE_INLINE { return clamp(x * splat(factor * std::numbers::log2e_v<float>), -127, 128); }, xs));
}

HWY_INLINE Vector quick_exp(Vector x) { return quick_exp(Bundle<1>{x})[0]; }

// Near zero the general forms of tanh and erf would cancel, so a series takes over there.
HWY_INLINE Vector tanh(Vector x) {
  const Vector near = x * polynomial(x * x, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F);
  return hn::IfThenElse(hn::Abs(x) < splat(0.2F), near, splat(1) - splat(2) / (exp(x + x) + splat(1)));
}

HWY_INLINE Vector erf(Vector x) {
  // Abramowitz and Stegun, 7.1.26: within 1.5e-7.
  const Vector t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1));
  const Vector tail = t * polynomial(t, 1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F);
  const Vector far = hn::CopySign(hn::NegMulAdd(tail, exp(hn::Neg(x * x)), splat(1)), x);
  const Vector near =
      x * splat(2 * std::numbers::inv_sqrtpi_v<float>) * polynomial(x * x, -1.0F / 42, 0.1F, -1.0F / 3, 1.0F);
  return hn::IfThenElse(hn::Abs(x) < splat(0.25F), near, far);
}

}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
