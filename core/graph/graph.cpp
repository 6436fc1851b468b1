#include "core/graph/graph.hpp"

#include <utility>

#include "core/data/check.hpp"
#include "core/graph/operator.hpp"

namespace ferrule::core {

std::string Origin::describe(const std::string& node_name) const {
  return module_path.empty() ? node_name : fmt::format("{} ({})", node_name, module_path);
}

uint32_t Origins::add(Origin origin) {
  if (list_.use_count() != 1) list_ = std::make_shared<std::vector<Origin>>(list_ ? *list_ : std::vector<Origin>());
  list_->push_back(std::move(origin));
  return static_cast<uint32_t>(list_->size() - 1);
}

ValueIds Node::inputs() const {
  ValueIds found;
  for_each_input(*this, [&](ValueId input) { found.push_back(input); });
  return found;
}

ValueId Node::first_input() const {
  ValueId first = kNoValue;
  for_each_input(*this, [&](ValueId input) { first = first == kNoValue ? input : first; });
  return first;
}

const Argument& Node::argument(std::string_view name) const { return arguments[op->position_of(name)]; }

ValueId Graph::add_value(std::string name, TensorType type) {
  check_shape(type.shape);
  check_graph_size(nodes.size() + 1, values.size() + 1);
  DimOrder order = contiguous_order(type.shape.size());
  values.push_back({std::move(name), std::move(type), std::move(order)});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_constant(std::string name, Tensor tensor) {
  const ValueId id = add_value(std::move(name), std::move(tensor.type));
  (*this)[id].constant = std::move(tensor.buffer);
  return id;
}

ValueIds Graph::results() const {
  ValueIds all = outputs;
  for (const State& state : states) all.push_back(state.output);
  for (const InputWrite& write : input_writes) all.push_back(write.value);
  for (const Check& entry : checks) all.push_back(entry.condition);
  return all;
}

Shapes Graph::input_shapes() const {
  Shapes shapes;
  for (const ValueId input : inputs) shapes.push_back((*this)[input].type.shape);
  return shapes;
}

std::string Graph::describe(const Node& node) const {
  return "node " + origins[node.debug_handle].describe(name_of(node));
}

void check_tensors_fit(const Graph& graph) {
  const size_t limit = memory_limit();
  for (const Value& value : graph.values) {
    if (!value.constant && value.type.byte_count() > limit)
      fail("{} is {}, which is past the memory limit of {} bytes", value.name, value.type.to_string(), limit);
  }
}

}  // namespace ferrule::core
