// Reductions in float64, on integers and on bools.
#include <algorithm>
#include <array>
#include <limits>

#include "../visitors.hpp"
#include "kernels/general/typed_step.hpp"
#include "kernels/general/vectorized.hpp"
#include "kernels/reference/kernels.hpp"

namespace ferrule::cpu {
namespace {

template <class T, class Combine>
void run_reduction(Visit& visit, const kernels::Form& input, const kernels::Form& output,
                   const simd::ReductionShape& shape, T neutral, Combine combine) {
  // A row is folded into so many columns first, which the compiler may not do to floats by itself.
  constexpr int64_t kColumns = 256 / sizeof(T);
  const int64_t strips = simd::divide_up(shape.inner, kColumns);
  const kernels::Parts parts(visit.host(), shape.outer * strips, shape.length * std::min(shape.inner, kColumns));
  run_typed(visit, {input}, output, [=](const kernels::TypedBuffers& buffers) {
    parts.for_each([&](int64_t item, int64_t /*part*/) {
      const int64_t first = item % strips * kColumns;
      kernels::vectorized([=, from = buffers.input<T>(0) + item / strips * shape.length * shape.inner + first,
                           to = buffers.output<T>() + item / strips * shape.inner + first] {
        const bool is_row = shape.inner == 1;
        const int64_t count = is_row ? kColumns : std::min(kColumns, shape.inner - first);
        const int64_t rows = is_row ? shape.length / kColumns : shape.length;
        const int64_t step = is_row ? kColumns : shape.inner;
        std::array<T, kColumns> totals;
        if (rows > 0 || !is_row) totals.fill(neutral);
        for (int64_t row = 0; row < rows; ++row) {
          for (int64_t at = 0; at < count; ++at) totals[at] = combine(totals[at], from[row * step + at]);
        }
        if (!is_row) return void(std::copy_n(totals.begin(), count, to));
        T total = neutral;
        for (int64_t at = 0; rows > 0 && at < kColumns; ++at) total = combine(total, totals[at]);
        for (int64_t at = rows * kColumns; at < shape.length; ++at) total = combine(total, from[at]);
        *to = total;
      });
    });
  });
}

}  // namespace

void visit_plain_reduction(Visit& visit, const Node& node, const DimOrder& order, const DimOrder& result_order,
                           const simd::ReductionShape& shape) {
  namespace plain = kernels::reference;
  const auto run = [&]<class T>(T, DType dtype) {
    using Limits = std::numeric_limits<T>;
    const kernels::Form input(node.value("self"), dtype, order);
    const kernels::Form output(node.output(), dtype, result_order);
    if (node.target() == "aten.sum.dim_IntList")
      return run_reduction<T>(visit, input, output, shape, 0, [](T x, T y) { return plain::add(x, y); });
    if (node.target() == "aten.amax.default")
      return run_reduction<T>(visit, input, output, shape,
                              Limits::has_infinity ? -Limits::infinity() : Limits::lowest(),
                              [](T x, T y) { return plain::maximum(x, y); });
    run_reduction<T>(visit, input, output, shape, Limits::has_infinity ? Limits::infinity() : Limits::max(),
                     [](T x, T y) { return plain::minimum(x, y); });
  };
  const DType dtype = node.dtype();
  if (dtype == DType::kBool || dtype == DType::kUInt8) return run(uint8_t{}, dtype);
  dtype == DType::kFloat64 ? run(double{}, dtype) : run(int64_t{}, DType::kInt64);
}

}  // namespace ferrule::cpu
