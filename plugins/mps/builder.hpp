// Builds the graph of one partition. A dry run makes the same calls on a builder of its own, which copies no weights.
#pragma once

#include <map>
#include <set>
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

/// What a node computes float32 values in when the backend's precision is fp16.
enum class Width : uint8_t {
  kOfOperands,  ///< float16 if an operand was computed in it and the others are at hand in it
  kHalf,        ///< float16, unless a weight does not fit its range
  kFull,        ///< float32, for what squares, sums, exponentiates or normalises
};

class Builder : public plugin::PayloadBuilder {
 public:
  /// `precision` is the lowest that float32 values may be computed in.
  explicit Builder(DType precision) : precision_(precision) { graph_.version = kPayloadVersion; }
  Builder(DType precision, const plugin::Partition& partition);

  const Ints& shape(TensorId id) const { return graph_.tensors[id]->shape; }
  DType dtype(TensorId id) const { return dtype_of(*graph_.tensors[id]); }
  /// What the current node computes this dtype in. Declines one that the payload lacks.
  DType held_as(DType dtype) const;

  /// The offer that the next calls are for.
  void begin_node(plugin::Visit& visit, const Node& node, Width width);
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
  /// Casts the value if it is not yet held in this dtype.
  TensorId tensor_of(uint32_t value, DType dtype);
  bool can_run_in_half(const Node& node, Width width) const;

  DType precision_;
  DType node_precision_ = DType::kFloat32;
  Graph graph_;
  std::map<uint32_t, std::map<DType, TensorId>> tensors_;  ///< by the host's id, in each dtype that a node wanted
  std::set<uint32_t> computed_in_half_;
  std::vector<Output> outputs_;
  plugin::Visit* visit_ = nullptr;
  uint32_t debug_handle_ = 0;
};

}  // namespace ferrule::mps
