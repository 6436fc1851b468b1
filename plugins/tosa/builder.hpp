// Builds the graph of one partition. Every operation is checked against the rules and the target as it is added, and a
// dry run adds the same ones to a builder of its own, so what a visitor accepts is what it can lower.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ferrule/plugin.hpp"
#include "format/graph.hpp"
#include "kernels/tensor_view.hpp"
#include "spec.hpp"

namespace ferrule::tosa {

using plugin::Value;

/// Inside the graph, a uint8 is held as the int8 that is 128 less.
class Builder : public plugin::PayloadBuilder {
 public:
  explicit Builder(const Spec& spec) : spec_(&spec) {}
  Builder(const Spec& spec, const plugin::Partition& partition);

  const Spec& spec() const { return *spec_; }
  const Tensor& operator[](TensorId id) const { return graph_.tensors[id]; }

  /// The node that the next operations come from.
  void begin_node(const plugin::Node& node);

  /// Declines the node if the operation is not valid on this target.
  TensorId add(Op op, std::vector<TensorId> inputs, Attributes attributes = {}, Type result = Type::UNKNOWN);
  TensorId add_constant(Type type, Ints shape, std::span<const double> numbers);

  /// A constant of the model. It is not read until the file is written, so rearranging its view costs nothing.
  TensorId add_weight(const kernels::TensorView& view);
  /// Null unless the tensor came from add_weight.
  const kernels::TensorView* weight_view(TensorId id) const;

  /// The tensor of a value that is no constant, which lies in this order if it comes from outside the graph.
  TensorId tensor_of(Value value, const DimOrder& order);
  void define(Value value, TensorId tensor) { tensors_[value.id()] = tensor; }

  std::vector<std::byte> finish() override;

 private:
  struct Output {
    uint32_t value;
    std::string name;
    bool is_unsigned;
  };

  std::string unique(const std::string& name);
  TensorId add_tensor(Tensor tensor);
  TensorId add_input(Value value, const DimOrder& order);
  TensorId change_signedness(TensorId input, bool to_unsigned);
  /// Returns the tensors that are still read.
  std::set<TensorId> remove_dead_operations();

  const Spec* spec_;
  Graph graph_;
  std::deque<Bytes> storage_;
  std::map<TensorId, kernels::TensorView> weights_;
  std::map<uint32_t, TensorId> tensors_;  ///< by the host's id
  std::vector<Output> outputs_;
  std::map<std::string, int> name_counts_;
  std::string node_name_ = "border";
  std::optional<uint32_t> debug_handle_;
};

}  // namespace ferrule::tosa
