// The matrix products that fill no panel of floats: with one column, in float64, or on integers.
#include <algorithm>
#include <array>
#include <numeric>

#include "../visitors.hpp"
#include "kernels/general/typed_step.hpp"
#include "kernels/general/vectorized.hpp"

namespace ferrule::cpu {

void visit_product_with_column(Visit& visit, const Node& node) {
  constexpr int64_t kSums = 32;
  const Value left = node.value("self");
  const int64_t rows = left.size(left.rank() - 2);
  const int64_t depth = left.size(left.rank() - 1);
  const kernels::Parts parts(visit.host(), node.output().element_count(), depth);
  const auto form_of = [](Value value) {
    return kernels::Form(value, DType::kFloat32, contiguous_order(value.rank()));
  };
  kernels::run_typed(visit, {form_of(left), form_of(node.value("mat2"))}, form_of(node.output()),
                     [=](const kernels::TypedBuffers& buffers) {
                       parts.for_each([&](int64_t row, int64_t /*part*/) {
                         buffers.output<float>()[row] =
                             kernels::vectorized([depth, x = buffers.input<float>(0) + row * depth,
                                                  y = buffers.input<float>(1) + row / rows * depth] {
                               std::array<float, kSums> sums{};
                               int64_t at = 0;
                               for (; at + kSums <= depth; at += kSums) {
                                 for (int64_t lane = 0; lane < kSums; ++lane) sums[lane] += x[at + lane] * y[at + lane];
                               }
                               for (int64_t lane = 0; lane < 8; ++lane)
                                 sums[lane] += sums[lane + 8] + (sums[lane + 16] + sums[lane + 24]);
                               float sum = std::reduce(sums.begin(), sums.begin() + 8);
                               for (; at < depth; ++at) sum += x[at] * y[at];
                               return sum;
                             });
                       });
                     });
}

void visit_plain_product(Visit& visit, const Node& node) {
  constexpr int64_t kColumns = 32;
  const Value left = node.value("self");
  const int64_t rows = left.size(1);
  const int64_t depth = left.size(2);
  const int64_t columns = node.output().size(2);
  const int64_t strips = simd::divide_up(columns, kColumns);
  const kernels::Parts parts(visit.host(), left.size(0) * strips, rows * depth * kColumns / 4);
  const auto run = [&]<class T>(T) {
    const auto kernel = [=](const kernels::TypedBuffers& buffers) {
      parts.for_each([&](int64_t item, int64_t part) {
        const int64_t batch = item / strips;
        const int64_t first = item % strips * kColumns;
        const int64_t count = std::min(kColumns, columns - first);
        T* const strip = buffers.scratch<T>() + part * depth * kColumns;
        for (int64_t at = 0; at < depth; ++at)
          std::fill_n(
              std::copy_n(buffers.input<T>(1) + (batch * depth + at) * columns + first, count, strip + at * kColumns),
              kColumns - count, 0);
        kernels::vectorized([=, from = buffers.input<T>(0) + batch * rows * depth,
                             to = buffers.output<T>() + batch * rows * columns + first] {
          for (int64_t row = 0; row < rows; ++row) {
            std::array<T, kColumns> sums{};
            for (int64_t at = 0; at < depth; ++at) {
              for (int64_t column = 0; column < kColumns; ++column)
                sums[column] += from[row * depth + at] * strip[at * kColumns + column];
            }
            std::copy_n(sums.begin(), count, to + row * columns);
          }
        });
      });
    };
    kernels::run_typed(visit, {left, node.value("mat2")}, node.output(), kernel,
                       parts.count() * depth * kColumns * sizeof(T));
  };
  is_float(node.dtype()) ? run(double{}) : run(uint64_t{});  // Integers wrap.
}

}  // namespace ferrule::cpu
