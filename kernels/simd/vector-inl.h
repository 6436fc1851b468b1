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

#include "ferrule/plugin/epilogue.hpp"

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
  std::array<float, kLanes> lanes;
  for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] = lane < count ? from[lane] : rest;
  return hn::LoadU(kTag, lanes.data());
}

HWY_INLINE void store(Vector vector, float* to, int64_t count = kLanes) {
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(vector, kTag, to);
  std::array<float, kLanes> lanes;
  hn::StoreU(vector, kTag, lanes.data());
  for (int64_t lane = 0; lane < count; ++lane) to[lane] = lanes[lane];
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
  return hn::IfThenElse(x < splat(low), splat(low), hn::IfThenElse(x > splat(high), splat(high), x));
}

/// Coefficients from the highest power down.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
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

HWY_INLINE Vector sigmoid(Vector x) { return splat(1) / (splat(1) + exp(hn::Neg(x))); }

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

HWY_INLINE Vector hard_sigmoid(Vector x) { return clamp(x + splat(3), 0, 6) * splat(1.0F / 6); }

HWY_INLINE Vector activate(const plugin::Activation& activation, Vector x) {
  using Kind = plugin::Activation::Kind;
  constexpr float kRootHalf = std::numbers::sqrt2_v<float> / 2;
  constexpr float kTwiceRootTwoOverPi = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  switch (activation.kind) {
    case Kind::kClamp: return clamp(x, activation.low, activation.high);
    case Kind::kLeakyRelu: return hn::IfThenElse(x > splat(0), x, x * splat(activation.slope));
    case Kind::kHardSwish: return x * hard_sigmoid(x);
    case Kind::kHardSigmoid: return hard_sigmoid(x);
    case Kind::kSigmoid: return sigmoid(x);
    case Kind::kSilu: return x * sigmoid(x);
    case Kind::kTanh: return tanh(x);
    case Kind::kGelu: return x * splat(0.5F) * (splat(1) + erf(x * splat(kRootHalf)));
    case Kind::kGeluTanh: return x * sigmoid(x * splat(kTwiceRootTwoOverPi) * polynomial(x * x, 0.044715F, 1.0F));
  }
  return x;
}

}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
