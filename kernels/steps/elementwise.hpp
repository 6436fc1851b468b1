// Steps that convert, or apply a function to each element.
#pragma once

#include <array>
#include <cstdint>

#include <type_traits>
#include <utility>

#include "kernels/simd/map.hpp"
#include "kernels/steps/step_list.hpp"

namespace ferrule::kernels::steps {

template <class T>
constexpr DType dtype_for() {
  if (std::is_same_v<T, bool>) return DType::kBool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  if (sizeof(T) <= 2) return sizeof(T) == 1 ? DType::kInt8 : DType::kInt16;
  return sizeof(T) == 4 ? DType::kInt32 : DType::kInt64;
}

/// The operand itself if it has that dtype, else a copy in which each element went through `convert`.
Operand converted(StepList& steps, const Operand& operand, DType dtype);

namespace detail {

/// A view in which all the operands broadcast, laid out like the first one that has its shape.
TensorView broadcast_result(DType dtype, std::span<const Operand> operands);

template <class Out, class... In, class Function, size_t... Position>
StepKernel map_kernel(plugin::Host host, const simd::StridedLoop<sizeof...(In) + 1>& loop, Function function,
                      std::index_sequence<Position...> /*inputs*/) {
  return [=](Views inputs, const TensorView& output) {
    simd::map<Out, In...>(host, loop, function, output.first<Out>(),
                          inputs[Position].first<const simd::Stored<In>>()...);
  };
}

}  // namespace detail

/// Applies the function, which must not throw, to the broadcast operands, each converted to its `In` type first.
template <class Out, class... In, class Function>
Operand map(StepList& steps, const std::array<Operand, sizeof...(In)>& operands, Function function) {
  constexpr std::array kDTypes{dtype_for<In>()...};
  std::array<TensorView, sizeof...(In) + 1> views;
  views[0] = detail::broadcast_result(dtype_for<Out>(), operands);

  std::vector<Operand> inputs;
  for (size_t index = 0; index < operands.size(); ++index) {
    inputs.push_back(converted(steps, operands[index], kDTypes[index]));
    views[index + 1] = inputs.back().view.broadcast_to(views[0]);
  }
  return steps.add(inputs, views[0],
                   detail::map_kernel<Out, In...>(steps.host(), simd::StridedLoop(views), function,
                                                  std::index_sequence_for<In...>()));
}

/// For a function from floats to floats: computes in float32, and rounds to the first operand's dtype.
template <class Function, class... Rest>
Operand map_floats(StepList& steps, Function function, const Operand& first, const Rest&... rest) {
  return converted(steps,
                   map<float, float, std::conditional_t<true, float, Rest>...>(steps, {first, rest...}, function),
                   first.dtype());
}

/// condition ? left : right, in any dtype.
Operand select(StepList& steps, const Operand& condition, const Operand& left, const Operand& right);

inline Operand scalar(StepList& steps, double number, DType dtype) {
  return steps.constant(std::span(&number, 1), dtype, {});
}

}  // namespace ferrule::kernels::steps
