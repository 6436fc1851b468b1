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

constexpr int64_t kLeaf = 256;

template <class Operation, class Term>
HWY_INLINE Vector fold_leaf(int64_t begin, int64_t end, const Term& term) {
  Vector total = splat(Operation::kNeutral);
  if (end - begin >= 4) {
    std::array<Vector, 4> totals{total, total, total, total};
    for (; begin + 4 <= end; begin += 4) {
      FERRULE_UNROLL for (int64_t part = 0; part < 4; ++part) {
        totals[part] = Operation::combine(totals[part], term(begin + part));
      }
    }
    total = Operation::combine(Operation::combine(totals[0], totals[1]), Operation::combine(totals[2], totals[3]));
  }
  for (; begin < end; ++begin) total = Operation::combine(total, term(begin));
  return total;
}

template <class Operation, class Term>
Vector fold_halves(int64_t begin, int64_t end, const Term& term) {
  if (end - begin <= kLeaf) return fold_leaf<Operation>(begin, end, term);
  const int64_t middle = begin + (end - begin) / 2;
  return Operation::combine(fold_halves<Operation>(begin, middle, term), fold_halves<Operation>(middle, end, term));
}

/// Combines term(0) to term(count - 1) pairwise, so that rounding error grows only with the log of their number.
template <class Operation, class Term>
HWY_INLINE Vector fold(int64_t count, const Term& term) {
  return count <= kLeaf ? fold_leaf<Operation>(0, count, term) : fold_halves<Operation>(0, count, Term(term));
}

/// Combines `function(x)` over a row.
template <class Operation, class Function>
HWY_INLINE float fold_row(const float* row, int64_t length, const Function& function) {
  const int64_t whole = length / kLanes;
  Vector total =
      fold<Operation>(whole, [=](int64_t index) FERRULE_INLINE { return function(load(row + index * kLanes)); });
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
  return fold_row<Operation>(row, length, [](Vector x) FERRULE_INLINE { return x; });
}

/// One item is a row if `inner` is 1, and otherwise a vector's worth of columns.
template <class Operation>
void reduce_items(const ReductionShape& shape, float divisor, int64_t begin, int64_t end, const float* input,
                  float* output) {
  const auto [outer, length, inner] = shape;
  if (inner == 1) {
    for (int64_t row = begin; row < end; ++row)
      output[row] = fold_row<Operation>(input + row * length, length) / divisor;
    return;
  }
  const int64_t strips = divide_up(inner, kLanes);
  for (int64_t item = begin, block = begin / strips, column = begin % strips * kLanes; item < end; ++item) {
    const int64_t count = inner - column;
    const Vector total =
        fold<Operation>(length, [count, step = inner, first = input + block * length * inner + column](int64_t row)
                                    FERRULE_INLINE { return load(first + row * step, count); });
    store(total / splat(divisor), output + block * inner + column, count);
    block += count > kLanes ? 0 : 1;
    column = count > kLanes ? column + kLanes : 0;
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

/// A short row's steps would each wait for the one before, so every step goes over a batch of rows.
void softmax_rows(bool is_log, int64_t rows, int64_t length, const float* input, float* output) {
  constexpr int64_t kMostRows = 16;
  const int64_t batch = std::clamp<int64_t>(1024 / length, 1, kMostRows);
  std::array<float, kMostRows> largest;
  std::array<float, kMostRows> totals;
  for (; rows > 0; rows -= batch, input += batch * length, output += batch * length) {
    const auto for_each_part = [&](const auto& body) FERRULE_INLINE {
      for (int64_t row = 0; row < std::min(rows, batch); ++row)
        for_each_vector(length, [&](int64_t at, int64_t count) FERRULE_INLINE { body(row, row * length + at, count); });
    };
    for (int64_t row = 0; row < std::min(rows, batch); ++row)
      largest[row] = fold_row<Maximum>(input + row * length, length);
    if (is_log) {
      for (int64_t row = 0; row < std::min(rows, batch); ++row) {
        totals[row] =
            std::log(fold_row<Sum>(input + row * length, length, [shift = largest[row]](Vector x) FERRULE_INLINE {
              return quick_exp(x - splat(shift));
            }));
      }
      for_each_part([&](int64_t row, int64_t at, int64_t count) FERRULE_INLINE {
        store(load(input + at, count) - splat(largest[row]) - splat(totals[row]), output + at, count);
      });
    } else {
      for_each_part([&](int64_t row, int64_t at, int64_t count) FERRULE_INLINE {
        store(quick_exp(load(input + at, count, largest[row]) - splat(largest[row])), output + at, count);
      });
      for (int64_t row = 0; row < std::min(rows, batch); ++row)
        totals[row] = 1 / fold_row<Sum>(output + row * length, length);
      for_each_part([&](int64_t row, int64_t at, int64_t count)
                        FERRULE_INLINE { store(load(output + at, count) * splat(totals[row]), output + at, count); });
    }
    if (rows <= batch) break;
  }
}

HWY_INLINE void normalize_row(const Normalization& norm, const float* input, float* output) {
  const auto [length, epsilon, centres, weight, bias] = norm;
  const float mean = centres ? fold_row<Sum>(input, length) / static_cast<float>(length) : 0;
  const float squares =
      fold_row<Sum>(input, length, [=](Vector x) FERRULE_INLINE { return (x - splat(mean)) * (x - splat(mean)); });
  const float scale = 1 / std::sqrt(squares / static_cast<float>(length) + epsilon);
  for_each_vector(length, [=, weights = weight, biases = bias](int64_t at, int64_t count) FERRULE_INLINE {
    Vector result = (load(input + at, count) - splat(mean)) * splat(scale);
    if (weights != nullptr) result = result * load(weights + at, count);
    if (biases != nullptr) result = result + load(biases + at, count);
    store(result, output + at, count);
  });
}

void normalize_rows(const Normalization& norm, int64_t rows, const float* input, float* output) {
  for (int64_t at = 0; at < rows * norm.length; at += norm.length) normalize_row(norm, input + at, output + at);
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(reduce_all);
HWY_EXPORT(softmax_rows);
HWY_EXPORT(normalize_rows);

void reduce(plugin::Host host, Reduction reduction, const ReductionShape& shape, const float* input, float* output) {
  HWY_DYNAMIC_DISPATCH(reduce_all)(host, reduction, shape, input, output);
}

void softmax(plugin::Host host, bool is_log, int64_t rows, int64_t length, const float* input, float* output) {
  host.parallel_for(rows, grain_for(4 * length), [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(softmax_rows)(is_log, end - begin, length, input + begin * length, output + begin * length);
  });
}

void normalize(plugin::Host host, const Normalization& norm, int64_t rows, const float* input, float* output) {
  host.parallel_for(rows, grain_for(2 * norm.length), [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(normalize_rows)(norm, end - begin, input + begin * norm.length, output + begin * norm.length);
  });
}

}  // namespace ferrule::kernels::simd
#endif
