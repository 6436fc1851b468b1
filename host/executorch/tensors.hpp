// The tensors of a .pte for the values of a lowered graph.
#pragma once

#include <map>

#include "core/formats/pte/method_writer.hpp"

namespace ferrule::host::executorch {

using core::pte::Slot;
using core::pte::Slots;

/// A .pte from Ferrule has no dim orders. A value that lies in another order is a tensor with its sizes in that order.
class Tensors {
 public:
  Tensors(const core::Graph& graph, core::pte::MethodWriter& method) : graph_(&graph), method_(&method) {}

  const core::Graph& graph() const { return *graph_; }
  core::pte::MethodWriter& method() const { return *method_; }

  /// It gets its memory when it is first asked for, unless it has been defined.
  Slot as_in_memory(core::ValueId id) {
    const core::Value& value = (*graph_)[id];
    const core::TensorType type{value.type.dtype, shape_in_order(value.type.shape, value.order)};
    if (!slots_.contains(id))
      define(id, value.constant ? method_->constant({type, *value.constant}) : method_->tensor(type));
    return method_->view(slots_.at(id), type.shape);
  }
  /// For a value that lies as in C order, although its dims of size 1 may stand anywhere.
  Slot operator[](core::ValueId id) { return method_->view(as_in_memory(id), (*graph_)[id].type.shape); }

  void define(core::ValueId id, Slot tensor) { slots_[id] = tensor; }

 private:
  const core::Graph* graph_;
  core::pte::MethodWriter* method_;
  std::map<core::ValueId, Slot> slots_;
};

}  // namespace ferrule::host::executorch
