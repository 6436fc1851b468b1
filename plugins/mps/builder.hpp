// Builds the graph of one partition. A dry run makes the same calls on a builder of its own, which copies no weights.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "graph.hpp"

namespace ferrule::mps {

using plugin::Node;
using plugin::require;
using plugin::Value;

/// The table of a node, from a function that fills it.
template <class Table, class Fill>
wire::KindUnion kind(const Fill& fill) {
  Table table;
  fill(table);
  wire::KindUnion result;
  result.Set(std::move(table));
  return result;
}

template <class Table>
wire::KindUnion kind() {
  return kind<Table>([](Table&) {});
}

class Builder : public plugin::PayloadBuilder {
 public:
  /// `precision` is what float32 values are held in between the partition's borders.
  explicit Builder(DType precision) : precision_(precision) { graph_.version = kPayloadVersion; }
  Builder(DType precision, const plugin::Partition& partition);

  const Ints& shape(TensorId id) const { return graph_.tensors[id]->shape; }
  DType dtype(TensorId id) const { return dtype_of(*graph_.tensors[id]); }
  /// Declines a dtype that the payload lacks.
  DType held_as(DType dtype) const;

  /// The offer that the next calls are for.
  void begin_node(plugin::Visit& visit, const Node& node);
  plugin::Visit& visit() const { return *visit_; }

  TensorId take(Value value);
  TensorId constant(DType dtype, const Ints& shape, const std::vector<double>& numbers);
  /// The tensor may have any shape with the right elements.
  void give(Value value, TensorId tensor);

  /// Declines the node unless the operation is valid. By default the result has the first input's dtype.
  TensorId add(wire::KindUnion kind, const std::vector<TensorId>& inputs, Ints result);
  TensorId add(wire::KindUnion kind, const std::vector<TensorId>& inputs, Ints result, DType result_dtype);
  TensorId reshape(TensorId input, Ints result);
  TensorId cast(TensorId input, DType result);

  std::vector<std::byte> finish() override;

 private:
  struct Output {
    uint32_t value;
    DType dtype;
  };

  TensorId add_tensor(DType dtype, Ints shape);
  TensorId add_input(Value value);

  DType precision_;
  Graph graph_;
  std::map<uint32_t, TensorId> tensors_;  ///< by the host's id
  std::vector<Output> outputs_;
  plugin::Visit* visit_ = nullptr;
  uint32_t debug_handle_ = 0;
};

}  // namespace ferrule::mps
