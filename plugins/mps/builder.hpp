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

/// A value's tensor in each dtype that a node wanted.
using Forms = std::map<DType, TensorId>;

class Builder : public plugin::GraphBuilder<Forms> {
 public:
  /// `precision` is the lowest that float32 values may be computed in.
  explicit Builder(DType precision) : precision_(precision) { graph_.version = kPayloadVersion; }

  const Ints& shape(TensorId id) const { return graph_.tensors[id]->shape; }
  DType dtype(TensorId id) const { return dtype_of(*graph_.tensors[id]); }
  /// What the current node computes this dtype in. Declines one that the payload lacks.
  DType held_as(DType dtype) const;

  /// Decides what the node is computed in. That never decides whether it is taken.
  void choose_precision(const Node& node, Width width);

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
  TensorId add_tensor(DType dtype, Ints shape);
  Forms add_input(Value value, const DimOrder& order) override;
  /// Casts the value if it is not yet held in this dtype.
  TensorId form_of(Forms& forms, DType dtype);
  bool can_run_in_half(const Node& node, Width width);

  DType precision_;
  DType node_precision_ = DType::kFloat32;
  Graph graph_;
  std::set<uint32_t> computed_in_half_;
};

}  // namespace ferrule::mps
