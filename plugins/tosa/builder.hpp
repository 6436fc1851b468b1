// Builds the graph of one partition. Every operation is checked against the rules and the target as it is added, and a
// dry run adds the same ones to a builder of its own, so what a visitor accepts is what it can lower.
#pragma once

#include <deque>
#include <map>
#include <memory>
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
class Builder : public plugin::GraphBuilder<TensorId> {
 public:
  explicit Builder(std::shared_ptr<const Spec> spec) : spec_(std::move(spec)) {}

  const Spec& spec() const { return *spec_; }
  const Tensor& operator[](TensorId id) const { return graph_.tensors[id]; }

  /// Declines the node if the operation is not valid on this target.
  TensorId add(Op op, std::vector<TensorId> inputs, Attributes attributes = {}, Type result = Type::UNKNOWN);
  TensorId add_constant(Type type, Ints shape, std::span<const double> numbers);

  /// A constant of the model. It is not read until the file is written, so rearranging its view costs nothing.
  TensorId add_weight(const kernels::TensorView& view);
  /// Null unless the tensor came from add_weight.
  const kernels::TensorView* weight_view(TensorId id) const;

  std::vector<std::byte> finish() override;

 private:
  std::string unique(const std::string& name);
  TensorId add_tensor(Tensor tensor);
  TensorId add_input(Value value, const DimOrder& order) override;
  /// True while it adds what belongs to no node.
  bool is_at_border() const { return is_finishing_ || node_name().empty(); }
  std::string name_for(std::string_view part) const;
  TensorId change_signedness(TensorId input, bool to_unsigned);
  /// Returns the tensors that are still read.
  std::set<TensorId> remove_dead_operations();

  std::shared_ptr<const Spec> spec_;
  Graph graph_;
  std::deque<Bytes> storage_;
  std::map<TensorId, kernels::TensorView> weights_;
  std::map<std::string, int> name_counts_;
  bool is_finishing_ = false;
};

}  // namespace ferrule::tosa
