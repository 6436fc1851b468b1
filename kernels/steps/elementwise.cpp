#include "kernels/steps/elementwise.hpp"

#include <algorithm>
#include <functional>

namespace ferrule::kernels::steps {

TensorView detail::broadcast_result(DType dtype, std::span<const Operand> operands) {
  Shape shape;
  for (const Operand& operand : operands) {
    const int64_t rank = operand.view.rank;
    if (rank > std::ssize(shape)) shape.insert(shape.begin(), rank - shape.size(), 1);
    for (int64_t dim = 0; dim < rank; ++dim)
      shape.end()[dim - rank] = std::max(shape.end()[dim - rank], operand.view.shape[dim]);
  }
  DimOrder order = contiguous_order(shape.size());
  if (const auto whole = std::ranges::find(operands, shape, &Operand::shape); whole != operands.end())
    std::ranges::stable_sort(order, std::greater(), [&](int32_t dim) { return whole->view.strides[dim]; });
  return TensorView::dense(dtype, shape, order);
}

Operand converted(StepList& steps, const Operand& operand, DType dtype) {
  if (operand.dtype() == dtype) return operand;
  const TensorView result = detail::broadcast_result(dtype, {&operand, 1});
  const simd::StridedLoop<2> loop({result, operand.view});
  const auto between = [&]<class To, class From>(To, From) {
    return steps.add({operand}, result,
                     detail::map_kernel<To, From>(
                         steps.host(), loop, [](From x) { return convert<To>(x); }, std::index_sequence<0>()));
  };
  // Going through one of four types keeps the number of loops down, and loses nothing.
  const auto hub = [&]<class T>(T) -> Operand {
    if (dtype == dtype_for<T>()) return dispatch(operand.dtype(), [&](auto from) { return between(T{}, from); });
    if (operand.dtype() == dtype_for<T>()) return dispatch(dtype, [&](auto to) { return between(to, T{}); });
    return converted(steps, converted(steps, operand, dtype_for<T>()), dtype);
  };
  const auto is_either = [&](DType other) { return dtype == other || operand.dtype() == other; };
  if (is_either(DType::kFloat64)) return hub(double{});
  if (is_either(DType::kInt64)) return hub(int64_t{});
  return is_float(dtype) || is_float(operand.dtype()) ? hub(float{}) : hub(int32_t{});
}

Operand select(StepList& steps, const Operand& condition, const Operand& left, const Operand& right) {
  const auto choose = [&]<class T>(T) {
    const Operand chosen =
        map<T, bool, T, T>(steps, {condition, left, right}, [](bool is_left, T x, T y) { return is_left ? x : y; });
    return converted(steps, chosen, left.dtype());
  };
  return is_float(left.dtype()) ? choose(float{}) : choose(int64_t{});
}

}  // namespace ferrule::kernels::steps
