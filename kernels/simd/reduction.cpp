#include "kernels/simd/reduction.hpp"

#include <cmath>
#include <limits>

#include "kernels/simd/strided_loop.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/reduction.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

struct Sum {
  static constexpr float kNeutral = 0;
  static HWY_INLINE Vector combine(Vector left, Vector right) { return left + right; }
};

struct Maximum {
  static constexpr float kNeutral = -kInfinity;
  static HWY_INLINE Vector combine(Vector left, Vector right) { return maximum(left, right); }
};

struct Minimum {
  static constexpr float kNeutral = kInfinity;
  static HWY_INLINE Vector combine(Vector left, Vector right) { return minimum(left, right); }
};

/// Combines term(begin) to term(end - 1) pairwise, so that rounding error grows only with the log of their number.
template <class Operation, class Term>
Vector fold(int64_t begin, int64_t end, const Term& term) {
  constexpr int64_t kLeaf = 256;
  if (end - begin > kLeaf) {
    const int64_t middle = begin + (end - begin) / 2;
    return Operation::combine(fold<Operation>(begin, middle, term), fold<Operation>(middle, end, term));
  }
  std::array<Vector, 4> totals;
  FERRULE_UNROLL for (int64_t part = 0; part < 4; ++part) totals[part] = splat(Operation::kNeutral);
  for (; begin + 4 <= end; begin += 4) {
    FERRULE_UNROLL for (int64_t part = 0; part < 4; ++part) {
      totals[part] = Operation::combine(totals[part], term(begin + part));
    }
  }
  for (; begin < end; ++begin) totals[0] = Operation::combine(totals[0], term(begin));
  return Operation::combine(Operation::combine(totals[0], totals[1]), Operation::combine(totals[2], totals[3]));
}

/// Combines `function(x)` over a row.
template <class Operation, class Function>
HWY_INLINE float fold_row(const float* row, int64_t length, const Function& function) {
  const int64_t whole = length / kLanes;
  Vector total = fold<Operation>(0, whole, [&](int64_t index) { return function(load(row + index * kLanes)); });
  if (const int64_t rest = length % kLanes; rest > 0) {
    const Vector tail = function(load(row + whole * kLanes, rest));
    total = Operation::combine(total, hn::IfThenElse(hn::FirstN(kTag, rest), tail, splat(Operation::kNeutral)));
  }
  if (std::is_same_v<Operation, Sum>) return hn::GetLane(hn::SumOfLanes(kTag, total));
  if (!hn::AllFalse(kTag, hn::IsNaN(total))) return std::numeric_limits<float>::quiet_NaN();
  return hn::GetLane(std::is_same_v<Operation, Maximum> ? hn::MaxOfLanes(kTag, total) : hn::MinOfLanes(kTag, total));
}

template <class Operation>
HWY_INLINE float fold_row(const float* row, int64_t length) {
  return fold_row<Operation>(row, length, [](Vector x) { return x; });
}

/// One item is a row if `inner` is 1, and otherwise a vector's worth of columns.
template <class Operation>
void reduce_items(const ReductionShape& shape, float divisor, int64_t begin, int64_t end, const float* input,
                  float* output) {
  const int64_t strips = divide_up(shape.inner, kLanes);
  for (int64_t item = begin; item < end; ++item) {
    if (shape.inner == 1) {
      output[item] = fold_row<Operation>(input + item * shape.length, shape.length) / divisor;
      continue;
    }
    const int64_t column = item % strips * kLanes;
    const int64_t count = shape.inner - column;
    const float* first = input + item / strips * shape.length * shape.inner + column;
    const Vector total =
        fold<Operation>(0, shape.length, [&](int64_t row) { return load(first + row * shape.inner, count); });
    store(total / splat(divisor), output + item / strips * shape.inner + column, count);
  }
}

void reduce_all(plugin::Host host, Reduction reduction, const ReductionShape& shape, const float* input,
                float* output) {
  const float divisor = reduction == Reduction::kMean ? static_cast<float>(shape.length) : 1;
  auto* run = &reduce_items<Sum>;
  if (reduction == Reduction::kMaximum) run = &reduce_items<Maximum>;
  if (reduction == Reduction::kMinimum) run = &reduce_items<Minimum>;
  host.parallel_for(shape.outer * divide_up(shape.inner, kLanes),
                    grain_for(shape.length * std::min(shape.inner, kLanes)),
                    [&](int64_t begin, int64_t end) { run(shape, divisor, begin, end, input, output); });
}

void softmax_row(bool is_log, int64_t length, const float* input, float* output) {
  const float largest = fold_row<Maximum>(input, length);
  if (is_log) {
    const float log_total = std::log(fold_row<Sum>(input, length, [&](Vector x) { return exp(x - splat(largest)); }));
    for_each_vector(length, [&](int64_t at, int64_t count) {
      store(load(input + at, count) - splat(largest) - splat(log_total), output + at, count);
    });
    return;
  }
  for_each_vector(length, [&](int64_t at, int64_t count) FERRULE_INLINE {
    store(quick_exp(load(input + at, count) - splat(largest)), output + at, count);
  });
  const float scale = 1 / fold_row<Sum>(output, length);
  for_each_vector(
      length, [&](int64_t at, int64_t count) { store(load(output + at, count) * splat(scale), output + at, count); });
}

void normalize_row(const Normalization& norm, const float* input, float* output) {
  const auto [length, epsilon, centres, weight, bias] = norm;
  const float mean = centres ? fold_row<Sum>(input, length) / static_cast<float>(length) : 0;
  const float squares = fold_row<Sum>(input, length, [&](Vector x) { return (x - splat(mean)) * (x - splat(mean)); });
  const float scale = 1 / std::sqrt(squares / static_cast<float>(length) + epsilon);
  for_each_vector(length, [=, weights = weight, biases = bias](int64_t at, int64_t count) FERRULE_INLINE {
    Vector result = (load(input + at, count) - splat(mean)) * splat(scale);
    if (weights != nullptr) result = result * load(weights + at, count);
    if (biases != nullptr) result = result + load(biases + at, count);
    store(result, output + at, count);
  });
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(reduce_all);
HWY_EXPORT(softmax_row);
HWY_EXPORT(normalize_row);

void reduce(plugin::Host host, Reduction reduction, const ReductionShape& shape, const float* input, float* output) {
  HWY_DYNAMIC_DISPATCH(reduce_all)(host, reduction, shape, input, output);
}

void softmax(plugin::Host host, bool is_log, int64_t rows, int64_t length, const float* input, float* output) {
  host.parallel_for(rows, grain_for(4 * length), [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * length; at < end * length; at += length) {
      HWY_DYNAMIC_DISPATCH(softmax_row)(is_log, length, input + at, output + at);
    }
  });
}

void normalize(plugin::Host host, const Normalization& norm, int64_t rows, const float* input, float* output) {
  host.parallel_for(rows, grain_for(2 * norm.length), [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * norm.length; at < end * norm.length; at += norm.length)
      HWY_DYNAMIC_DISPATCH(normalize_row)(norm, input + at, output + at);
  });
}

}  // namespace ferrule::kernels::simd
#endif
