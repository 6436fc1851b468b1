#include "kernels/simd/elementwise.hpp"

#include "kernels/simd/activation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

template <class Function>
HWY_INLINE void map(const float* input, float* output, int64_t length, const Function& function) {
  for_each_vector(length, [&](int64_t at, int64_t count)
                              FERRULE_INLINE { store(function(load(input + at, count)), output + at, count); });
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

HWY_INLINE Vector load_strided(const float* from, int64_t stride, int64_t count) {
  if (stride == 1) return load(from, count);
  if (stride == 0) return splat(*from);
  std::array<float, kLanes> lanes{};
  for (int64_t lane = 0; lane < count; ++lane) lanes[lane] = from[lane * stride];
  return load(lanes.data());
}

template <class Combine>
HWY_INLINE void combine_rows(const StridedLoop<3>& loop, const StridedLoop<3>::Rows rows, int64_t left_stride,
                             int64_t right_stride, const float* left, const float* right, float* output,
                             const Combine& combine) {
  const auto [output_step, left_step, right_step] = loop.dims[1].strides;
  output += rows.offsets[0];
  left += rows.offsets[1];
  right += rows.offsets[2];
  for (int64_t row = 0; row < rows.count; ++row, output += output_step, left += left_step, right += right_step) {
    for_each_vector(rows.length, [=](int64_t at, int64_t count) FERRULE_INLINE {
      store(combine(load_strided(left + at * left_stride, left_stride, count),
                    load_strided(right + at * right_stride, right_stride, count)),
            output + at, count);
    });
  }
}

void binary_range(Binary function, const StridedLoop<3>& loop, int64_t begin, int64_t end, Part<const float> left,
                  Part<const float> right, Part<float> output) {
  const auto run = [&](const auto& combine) {
    const auto [output_stride, left_stride, right_stride] = loop.dims[0].strides;
    while (begin < end) {
      StridedLoop<3>::Rows rows = loop.rows_at(begin, end);
      rows.offsets = {rows.offsets[0] - output.origin, rows.offsets[1] - left.origin, rows.offsets[2] - right.origin};
      if (left_stride == 1 && right_stride == 1) {
        combine_rows(loop, rows, 1, 1, left.numbers, right.numbers, output.numbers, combine);
      } else if (left_stride == 1 && right_stride == 0) {
        combine_rows(loop, rows, 1, 0, left.numbers, right.numbers, output.numbers, combine);
      } else if (left_stride == 0 && right_stride == 1) {
        combine_rows(loop, rows, 0, 1, left.numbers, right.numbers, output.numbers, combine);
      } else {
        combine_rows(loop, rows, left_stride, right_stride, left.numbers, right.numbers, output.numbers, combine);
      }
      begin += rows.length * rows.count;
    }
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

HWY_EXPORT(binary_range);
HWY_EXPORT(target);

void apply(Unary function, const float* input, float* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(unary_row)(function, input, output, count);
}

void apply(const plugin::Activation& function, const float* input, float* output, int64_t count) {
  activate(function, input, output, count);
}

void apply(Binary function, const StridedLoop<3>& loop, int64_t begin, int64_t end, Part<const float> left,
           Part<const float> right, Part<float> output) {
  HWY_DYNAMIC_DISPATCH(binary_range)(function, loop, begin, end, left, right, output);
}

std::string instruction_set() { return hwy::TargetName(HWY_DYNAMIC_DISPATCH(target)()); }

}  // namespace ferrule::kernels::simd
#endif
