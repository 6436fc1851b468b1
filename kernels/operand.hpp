// Joins a step's values to views: the visitor fixes their shapes, and each run supplies their buffers.
#pragma once

#include <optional>

#include "ferrule/plugin.hpp"
#include "kernels/tensor_view.hpp"

namespace ferrule::kernels {

struct Input {
  size_t index;
  TensorView view;

  Input(plugin::Visit& visit, plugin::Value value, const DimOrder& order)
      : index(visit.take(value, order)), view(TensorView::dense(value.dtype(), value.shape(), order)) {}
  /// Takes the value as it lies.
  Input(plugin::Visit& visit, plugin::Value value) : Input(visit, value, value.order()) {}

  static std::optional<Input> optional(plugin::Visit& visit, const std::optional<plugin::Value>& value) {
    return value ? std::optional(Input(visit, *value)) : std::nullopt;
  }

  TensorView in(const plugin::Call& call) const { return view.at(call.input(index)); }
};

struct Output {
  TensorView view;

  Output(plugin::Visit& visit, plugin::Value value, const DimOrder& order)
      : view(TensorView::dense(value.dtype(), value.shape(), order)) {
    visit.give(value, order);
  }
  /// Gives the value in C order.
  Output(plugin::Visit& visit, plugin::Value value) : Output(visit, value, contiguous_order(value.rank())) {}

  TensorView in(const plugin::Call& call) const { return view.at(call.output()); }
};

}  // namespace ferrule::kernels
