#include "kernels/simd/elementwise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

template <class Function>
HWY_INLINE void map(const float* input, float* output, int64_t length, const Function& function) {
  for_each_vector(length,
                  [&](int64_t at, int64_t count) { store(function(load(input + at, count)), output + at, count); });
}

void unary_row(Unary function, const float* input, float* output, int64_t count) {
  switch (function) {
    case Unary::kAbs: return map(input, output, count, [](Vector x) { return hn::Abs(x); });
    case Unary::kNeg: return map(input, output, count, [](Vector x) { return hn::Neg(x); });
    case Unary::kCeil: return map(input, output, count, [](Vector x) { return hn::Ceil(x); });
    case Unary::kFloor: return map(input, output, count, [](Vector x) { return hn::Floor(x); });
    case Unary::kRound: return map(input, output, count, [](Vector x) { return hn::Round(x); });
    case Unary::kTrunc: return map(input, output, count, [](Vector x) { return hn::Trunc(x); });
    case Unary::kErf: return map(input, output, count, [](Vector x) { return erf(x); });
    case Unary::kExp: return map(input, output, count, [](Vector x) { return exp(x); });
    case Unary::kSqrt: return map(input, output, count, [](Vector x) { return hn::Sqrt(x); });
    case Unary::kRsqrt: return map(input, output, count, [](Vector x) { return splat(1) / hn::Sqrt(x); });
    case Unary::kReciprocal: return map(input, output, count, [](Vector x) { return splat(1) / x; });
  }
}

void activation_row(plugin::Activation function, const float* input, float* output, int64_t count) {
  if (function.kind == plugin::Activation::Kind::kClamp) {
    return map(input, output, count, [=](Vector x) { return clamp(x, function.low, function.high); });
  }
  map(input, output, count, [=](Vector x) { return activate(function, x); });
}

HWY_INLINE Vector load_strided(const float* from, int64_t stride, int64_t count) {
  if (stride == 1) return load(from, count);
  if (stride == 0) return splat(*from);
  std::array<float, kLanes> lanes{};
  for (int64_t lane = 0; lane < count; ++lane) lanes[lane] = from[lane * stride];
  return load(lanes.data());
}

void binary_range(Binary function, const StridedLoop<3>& loop, int64_t begin, int64_t end, const float* left,
                  const float* right, float* output) {
  const int64_t left_stride = loop.dims[0].strides[1];
  const int64_t right_stride = loop.dims[0].strides[2];
  const auto run = [&](const auto& combine) {
    loop.for_each_row(begin, end, [&](const auto& row, int64_t length) {
      const float* const first = left + row[1];
      const float* const second = right + row[2];
      float* const result = output + row[0];
      for_each_vector(length, [=](int64_t at, int64_t count) {
        store(combine(load_strided(first + at * left_stride, left_stride, count),
                      load_strided(second + at * right_stride, right_stride, count)),
              result + at, count);
      });
    });
  };
  switch (function) {
    case Binary::kAdd: return run([](Vector x, Vector y) { return x + y; });
    case Binary::kSubtract: return run([](Vector x, Vector y) { return x - y; });
    case Binary::kMultiply: return run([](Vector x, Vector y) { return x * y; });
    case Binary::kDivide: return run([](Vector x, Vector y) { return x / y; });
    case Binary::kMaximum: return run([](Vector x, Vector y) { return maximum(x, y); });
    case Binary::kMinimum: return run([](Vector x, Vector y) { return minimum(x, y); });
  }
}

int64_t target() { return HWY_TARGET; }

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(unary_row);
HWY_EXPORT(activation_row);
HWY_EXPORT(binary_range);
HWY_EXPORT(target);

void apply(Unary function, const float* input, float* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(unary_row)(function, input, output, count);
}

void apply(const plugin::Activation& function, const float* input, float* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(activation_row)(function, input, output, count);
}

void apply(plugin::Host host, Binary function, const StridedLoop<3>& loop, const float* left, const float* right,
           float* output) {
  host.parallel_for(loop.count(), kGrain, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(binary_range)(function, loop, begin, end, left, right, output);
  });
}

std::string instruction_set() { return hwy::TargetName(HWY_DYNAMIC_DISPATCH(target)()); }

}  // namespace ferrule::kernels::simd
#endif
