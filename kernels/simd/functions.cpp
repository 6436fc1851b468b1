// Highway's functions hold only on ordinary numbers. The commonest others are mended in the vector, and a vector with
// any of the rest goes to the standard library.
#include "kernels/simd/functions.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/functions.cpp"
#include <hwy/foreach_target.h>
// This must come after it.
#include <hwy/contrib/math/math-inl.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

HWY_NOINLINE Vector lane_by_lane(float (*function)(float, float), Vector first, Vector second) {
  std::array<std::array<float, kLanes>, 2> lanes;
  store(first, lanes[0].data());
  store(second, lanes[1].data());
  for (int64_t lane = 0; lane < kLanes; ++lane) lanes[0][lane] = function(lanes[0][lane], lanes[1][lane]);
  return load(lanes[0].data());
}

/// `result` is a logarithm of x wherever that is finite.
HWY_INLINE Vector with_ends_of_log(Vector x, Vector result) {
  result = hn::IfThenElse(x == splat(kInfinity), x, result);
  return hn::IfThenElse(x > splat(0), result, hn::IfThenElse(x == splat(0), splat(-kInfinity), splat(kNotANumber)));
}

HWY_INLINE Vector log1p(Vector x) { return with_ends_of_log(x + splat(1), hn::Log1p(kTag, x)); }

HWY_INLINE Vector expm1(Vector x) {
  const Vector near = hn::Expm1(kTag, hn::Min(hn::Max(x, splat(-30)), splat(30)));
  return hn::AllTrue(kTag, x < splat(30)) ? near : hn::IfThenElse(x < splat(30), near, exp(x));
}

/// x = 2^exponent * m, with m around 1.
struct LogParts {
  HWY_INLINE explicit LogParts(Vector x) {
    const hn::RebindToSigned<Tag> words;
    const auto is_tiny = x < splat(0x1p-100F);
    const auto bits = hn::BitCast(words, hn::IfThenElse(is_tiny, x * splat(0x1p50F), x));
    const auto whole = hn::ShiftRight<23>(bits - hn::BitCast(words, splat(std::numbers::sqrt2_v<float> / 2)));
    const Vector m = hn::BitCast(kTag, bits - hn::ShiftLeft<23>(whole));
    // log m = 2 atanh(s)
    const Vector s = (m - splat(1)) / (m + splat(1));
    rest = s * polynomial(s * s, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F);
    exponent = hn::ConvertTo(kTag, whole) - hn::IfThenElseZero(is_tiny, splat(50));
  }

  Vector exponent;
  Vector rest;  ///< log m
};

/// Applies a function of doubles.
template <class Function>
HWY_INLINE Vector in_doubles(Vector first, Vector second, const Function& function) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  std::array<std::array<float, kLanes>, 2> lanes;
  store(first, lanes[0].data());
  store(second, lanes[1].data());
  for (size_t at = 0; at < kLanes; at += hn::Lanes(wide)) {
    const auto operand = [&](size_t side)
                             FERRULE_INLINE { return hn::PromoteTo(wide, hn::LoadU(narrow, &lanes[side][at])); };
    hn::StoreU(hn::DemoteTo(narrow, function(wide, operand(0), operand(1))), narrow, &lanes[0][at]);
  }
  return load(lanes[0].data());
}

HWY_INLINE Vector power(Vector x, Vector y) {
  const Vector size = hn::Abs(x);
  // The result must be an ordinary number too, as not every target lets a double overflow to an infinite float.
  const auto is_plain = hn::And(hn::And(size > splat(0), size < splat(kInfinity)),
                                (hn::Abs(LogParts(size).exponent) + splat(0.5F)) * hn::Abs(y) < splat(125));
  const auto is_zero = hn::And(size == splat(0), hn::And(y > splat(0), y < splat(0x1p20F)));
  if (!hn::AllTrue(kTag, hn::Or(is_plain, is_zero)))
    return lane_by_lane([](float a, float b) { return std::pow(a, b); }, x, y);
  const Vector result = hn::IfThenZeroElse(is_zero, in_doubles(size, y, [](auto wide, auto a, auto b) FERRULE_INLINE {
                                             return hn::Exp(wide, b * hn::Log(wide, a));
                                           }));
  const Vector half = y * splat(0.5F);
  const auto is_whole = hn::Floor(y) == y;
  const Vector with_sign =
      hn::IfThenElse(hn::AndNot(hn::Floor(half) == half, is_whole), hn::CopySign(result, x), result);
  return hn::IfThenElse(hn::AndNot(is_whole, x < splat(0)), splat(kNotANumber), with_sign);
}

HWY_INLINE Vector angle_of(Vector y, Vector x) {
  const Vector longer = maximum(hn::Abs(x), hn::Abs(y));
  if (!hn::AllFalse(kTag, hn::Or(longer == splat(0), longer == splat(kInfinity))))
    return lane_by_lane([](float a, float b) { return std::atan2(a, b); }, y, x);
  Vector angle = hn::Atan(kTag, hn::Min(hn::Abs(x), hn::Abs(y)) / longer);
  angle = hn::IfThenElse(hn::Abs(y) > hn::Abs(x), splat(std::numbers::pi_v<float> / 2) - angle, angle);
  angle = hn::CopySign(hn::IfThenElse(x < splat(0), splat(std::numbers::pi_v<float>) - angle, angle), y);
  return hn::IfThenElse(hn::IsNaN(longer), longer, angle);
}

template <bool IsSine>
HWY_INLINE Vector wave(Vector x) {
  if (hn::AllTrue(kTag, hn::Abs(x) < splat(8192))) return IsSine ? hn::Sin(kTag, x) : hn::Cos(kTag, x);
  return lane_by_lane([](float a, float /*unused*/) { return IsSine ? std::sin(a) : std::cos(a); }, x, x);
}

void curve_row(const Curve& curve, const float* input, float* output, int64_t length) {
  using Kind = Curve::Kind;
  const auto map = [=](const auto& function) {
    for (int64_t at = 0; at < length; at += kLanes)
      store(function(load(input + at, length - at, 1)), output + at, length - at);
  };
  const Vector a = splat(curve.settings[0]);
  const Vector b = splat(curve.settings[1]);
  const Vector c = splat(curve.settings[2]);
  switch (curve.kind) {
    case Kind::kLog: return map([](Vector x) FERRULE_INLINE { return with_ends_of_log(x, hn::Log(kTag, x)); });
    case Kind::kLog2:
      return map([](Vector x) FERRULE_INLINE {
        const LogParts parts(x);
        return with_ends_of_log(x, hn::MulAdd(parts.rest, splat(std::numbers::log2e_v<float>), parts.exponent));
      });
    case Kind::kLog10:
      return map([](Vector x) FERRULE_INLINE {
        return with_ends_of_log(
            x, in_doubles(x, x, [](auto wide, auto own, auto) FERRULE_INLINE { return hn::Log10(wide, own); }));
      });
    case Kind::kLog1p: return map([](Vector x) FERRULE_INLINE { return log1p(x); });
    case Kind::kExpm1: return map([](Vector x) FERRULE_INLINE { return expm1(x); });
    case Kind::kSin: return map([](Vector x) FERRULE_INLINE { return wave<true>(x); });
    case Kind::kCos: return map([](Vector x) FERRULE_INLINE { return wave<false>(x); });
    case Kind::kElu:
      return map([&](Vector x) FERRULE_INLINE {
        return hn::IfThenElse(x > splat(0), x * c, expm1(hn::IfThenZeroElse(x > splat(0), x * a)) * b);
      });
    case Kind::kSoftplus:
      return map([&](Vector x) FERRULE_INLINE { return hn::IfThenElse(x * a > b, x, log1p(exp(x * a)) / a); });
    case Kind::kMish:
      // tanh(log(1 + e)) = n / (n + 2), with n = e (e + 2)
      return map([](Vector x) FERRULE_INLINE {
        const Vector e = exp(hn::Min(x, splat(20)));
        const Vector n = e * (e + splat(2));
        return x * (n / (n + splat(2)));
      });
  }
}

void pair_row(bool raises, const float* left, const float* right, float* output, int64_t length) {
  for (int64_t at = 0; at < length; at += kLanes) {
    const Vector first = load(left + at, length - at, 1);
    const Vector second = load(right + at, length - at, 1);
    store(raises ? power(first, second) : angle_of(first, second), output + at, length - at);
  }
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(curve_row);
HWY_EXPORT(pair_row);

void apply(const Curve& curve, const float* input, float* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(curve_row)(curve, input, output, count);
}

void raise(const float* bases, const float* exponents, float* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(pair_row)(true, bases, exponents, output, count);
}

void angles_of(const float* ys, const float* xs, float* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(pair_row)(false, ys, xs, output, count);
}

}  // namespace ferrule::kernels::simd
#endif
