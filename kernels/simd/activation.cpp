#include "kernels/simd/activation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/activation.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector hard_sigmoid(Vector x) { return clamp(x + splat(3), 0, 6) * splat(1.0F / 6); }

/// x * sigmoid(factor * gate)
template <size_t Count>
HWY_INLINE Bundle<Count> gated(const Bundle<Count>& xs, const Bundle<Count>& gates, float factor) {
  return each([](Vector x, Vector power) FERRULE_INLINE { return x / (splat(1) + power); }, xs,
              quick_exp(gates, -factor));
}

template <size_t Count>
HWY_INLINE Bundle<Count> gelu(const Bundle<Count>& xs) {
  // The normal distribution's tail, within 2e-7, from a minimax fit to its logarithm. It is zero at the bound.
  const auto sizes = each([](Vector x) FERRULE_INLINE { return hn::Min(hn::Abs(x), splat(13.5F)); }, xs);
  const auto logarithms = polynomial(sizes, 2.38614799e-05F, -0.000689340102F, 0.00782349973F, -0.0530276584F,
                                     -0.459041521F, -1.15112184F, -1.0F);
  const auto tails = bounded_exp2(each([](Vector x) FERRULE_INLINE { return hn::Max(x, splat(-127)); }, logarithms));
  return each([](Vector x, Vector tail)
                  FERRULE_INLINE { return x * hn::IfThenElse(x > splat(0), splat(1) - tail, tail); },
              xs, tails);
}

template <size_t Count>
HWY_INLINE Bundle<Count> gelu_by_tanh(const Bundle<Count>& xs) {
  constexpr float kTwiceRootTwoOverPi = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  return gated(xs, each([](Vector x) FERRULE_INLINE { return x * polynomial(x * x, 0.044715F, 1.0F); }, xs),
               kTwiceRootTwoOverPi);
}

void activate_rows(plugin::Activation activation, const float* input, float* output, int64_t length, int64_t rows,
                   int64_t stride) {
  using Kind = plugin::Activation::Kind;
  const auto map = [=](const auto& function) {
    // Several rows are narrow, and are taken a column at a time.
    const int64_t vectors = length / kLanes;
    const auto [columns, count, input_step, output_step] =
        rows > 1 ? std::array{vectors, rows, length, stride} : std::array{int64_t{1}, vectors, kLanes, kLanes};
    for (int64_t at = 0; at < columns * kLanes; at += kLanes)
      map_in_bundles(input + at, input_step, output + at, output_step, count, function);
    for (int64_t row = 0, at = vectors * kLanes; row < rows && at < length; ++row)
      store(function(Bundle<1>{load(input + row * length + at, length - at)})[0], output + row * stride + at,
            length - at);
  };
  const auto map_each = [&](const auto& function) {
    map([=](const auto& xs) FERRULE_INLINE { return each(function, xs); });
  };
  switch (activation.kind) {
    case Kind::kClamp:
      return map_each([=](Vector x) FERRULE_INLINE { return clamp(x, activation.low, activation.high); });
    case Kind::kLeakyRelu:
      return map_each([=](Vector x)
                          FERRULE_INLINE { return hn::IfThenElse(x > splat(0), x, x * splat(activation.slope)); });
    case Kind::kHardSwish: return map_each([](Vector x) FERRULE_INLINE { return x * hard_sigmoid(x); });
    case Kind::kHardSigmoid: return map_each([](Vector x) FERRULE_INLINE { return hard_sigmoid(x); });
    case Kind::kTanh: return map_each([](Vector x) FERRULE_INLINE { return tanh(x); });
    case Kind::kSigmoid:
      return map([](const auto& xs) FERRULE_INLINE {
        return gated(each([](Vector /*x*/) FERRULE_INLINE { return splat(1); }, xs), xs, 1);
      });
    case Kind::kSilu: return map([](const auto& xs) FERRULE_INLINE { return gated(xs, xs, 1); });
    case Kind::kGelu: return map([](const auto& xs) FERRULE_INLINE { return gelu(xs); });
    case Kind::kGeluTanh: return map([](const auto& xs) FERRULE_INLINE { return gelu_by_tanh(xs); });
  }
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(activate_rows);

void activate(const plugin::Activation& activation, const float* input, float* output, int64_t length, int64_t rows,
              int64_t stride) {
  HWY_DYNAMIC_DISPATCH(activate_rows)(activation, input, output, length, rows, stride);
}

}  // namespace ferrule::kernels::simd
#endif
