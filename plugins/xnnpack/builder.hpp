// Builds the graph of one partition. A dry run makes the same calls on a builder of its own, which copies no weights.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "ferrule/plugin.hpp"
#include "format/graph.hpp"
#include "kernels/tensor_view.hpp"

namespace ferrule::xnnpack {

using plugin::Node;
using plugin::require;
using plugin::Value;

/// Declines all but float32 and int8 with one scale. Plain int8 gets the scale 1.
Type type_of(Value value);

class Builder : public plugin::GraphBuilder<TensorId> {
 public:
  explicit Builder(bool is_recent) : is_recent_(is_recent) {}

  /// Whether the library that will run the payload is: see kIsRecent.
  bool is_recent() const { return is_recent_; }
  const Tensor& operator[](TensorId id) const { return graph_.tensors[id]; }

  /// The value with its dims in this order, and then in this shape.
  TensorId take(Value value, const DimOrder& order);
  TensorId take(Value value, const DimOrder& order, const Ints& shape);
  /// A view of a constant, as a tensor of this shape.
  TensorId take_weight(Value value, const kernels::TensorView& view, Type type, const Ints& shape);
  /// A 0-d constant of the type, which is an int8 if that has scales.
  TensorId number(Type type, double stored);

  /// The tensor may have any shape with the right elements in the right order.
  void give(Value value, const DimOrder& order, TensorId tensor);

  /// Declines the node unless the library takes the operation. The result has the first input's type by default.
  TensorId add(Operation operation);
  TensorId add(Operation operation, Type result);
  TensorId reshape(TensorId input, const Ints& shape);
  /// Brings the tensor to this type, and clamps it to these real numbers.
  TensorId clamp(TensorId input, const Type& result, float low, float high);

  std::vector<std::byte> finish() override;

 private:
  TensorId add_tensor(Tensor tensor);
  TensorId add_input(Value value, const DimOrder& order) override;

  bool is_recent_;
  Graph graph_;
  std::deque<std::vector<std::byte>> storage_;
  std::map<TensorId, size_t> producers_;
};

/// The view of a constant as it lies.
inline kernels::TensorView view_of(Value constant) {
  return kernels::TensorView::dense(constant.dtype(), constant.shape(), constant.order());
}

}  // namespace ferrule::xnnpack
