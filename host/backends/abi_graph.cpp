#include "host/backends/abi_graph.hpp"

#include <type_traits>
#include <unordered_set>

#include "core/graph/operator.hpp"

namespace ferrule::host {

using core::ValueId;
using core::ValueIds;

DType dtype_of(const core::Graph& graph, const core::Node& node) {
  if (node.is_quantized) {
    for (const ValueId input : node.inputs()) {
      const DType dtype = graph[input].type.dtype;
      if (dtype != DType::kBool && dtype != DType::kInt32) return dtype;
    }
  }
  if (node.op->has_parameter("self")) {
    if (const auto* self = std::get_if<ValueId>(&node.argument("self"))) return graph[*self].type.dtype;
  }
  const ValueId first = node.first_input();
  if (first == core::kNoValue && node.outputs.empty()) return DType::kFloat32;
  return graph[first == core::kNoValue ? node.outputs.front() : first].type.dtype;
}

Border border_of(const core::Uses& uses, core::NodeRange nodes) {
  const core::Graph& graph = uses.graph();
  Border border;
  std::unordered_set<ValueId> seen;
  for (size_t node = nodes.begin; node < nodes.end; ++node) {
    for_each_input(graph.nodes[node], [&](ValueId input) {
      if (seen.insert(input).second) (graph[input].constant ? border.constants : border.inputs).push_back(input);
    });
    for (const ValueId output : graph.nodes[node].outputs) {
      seen.insert(output);
      const auto users = uses.users_of(output);
      if (uses.is_result(output) || (!users.empty() && users.back() >= nodes.end)) border.outputs.push_back(output);
    }
  }
  return border;
}

const FerruleValue* AbiGraph::value(ValueId id) {
  if (const auto found = values_.find(id); found != values_.end()) return found->second;
  const core::Value& source = (*graph_)[id];
  auto& value = make<FerruleValue>();
  value.id = static_cast<uint32_t>(id);
  value.name = copy(source.name);
  value.dtype = static_cast<FerruleDType>(source.type.dtype);
  value.rank = static_cast<uint32_t>(source.type.shape.size());
  value.shape = copy(source.type.shape);
  value.order = copy(source.order);
  value.element_count = core::element_count(source.type.shape);
  value.constant = source.constant ? source.constant->data() : nullptr;
  value.host_data = &source;
  if (const auto& from = source.quantization) {
    auto& to = make<FerruleQuantization>();
    to = {sizeof(to),    from->axis,   from->scales.size(), copy(from->scales), copy(from->zero_points),
          from->minimum, from->maximum};
    value.quantization = &to;
  }
  return values_[id] = &value;
}

const FerruleValue* const* AbiGraph::values(const ValueIds& ids) {
  std::vector<const FerruleValue*> list;
  list.reserve(ids.size());
  for (const ValueId id : ids) list.push_back(value(id));
  return copy(list);
}

const FerruleArgument* AbiGraph::argument(const core::Argument& source, const std::string& name) {
  auto& argument = make<FerruleArgument>();
  argument.kind = static_cast<int32_t>(source.index());
  argument.name = copy(name);
  std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_integral_v<T> || std::is_same_v<T, DType>) argument.integer = static_cast<int64_t>(held);
        if constexpr (std::is_arithmetic_v<T>) argument.real = static_cast<double>(held);
        if constexpr (std::is_same_v<T, std::string>) argument.text = copy(held);
        if constexpr (std::is_same_v<T, ValueId>) argument.value = value(held);
        if constexpr (std::is_same_v<T, core::Ints>) argument.integers = copy(held);
        if constexpr (std::is_same_v<T, core::Floats>) argument.reals = copy(held);
        if constexpr (std::is_same_v<T, ValueIds>) argument.values = values(held);
        if constexpr (requires { held.size(); }) argument.count = held.size();
      },
      source);
  return &argument;
}

const FerruleNode* AbiGraph::node(size_t index) {
  if (const auto found = nodes_.find(index); found != nodes_.end()) return found->second;
  const core::Node& source = graph_->nodes[index];
  std::vector<const FerruleArgument*> arguments;
  arguments.reserve(source.arguments.size());
  for (size_t position = 0; position < source.arguments.size(); ++position) {
    arguments.push_back(argument(source.arguments[position], source.op->parameters[position].name));
  }
  auto& node = make<FerruleNode>();
  node.id = static_cast<uint32_t>(index);
  node.target = copy(source.op->name);
  node.name = copy(source.outputs.empty() ? source.op->name : graph_->name_of(source));
  node.module_path = copy(graph_->origins[source.debug_handle].module_path);
  node.debug_handle = source.debug_handle;
  node.dtype = static_cast<FerruleDType>(dtype_of(*graph_, source));
  node.is_quantized = source.is_quantized ? 1 : 0;
  node.argument_count = static_cast<uint32_t>(arguments.size());
  node.output_count = static_cast<uint32_t>(source.outputs.size());
  node.arguments = copy(arguments);
  node.outputs = values(source.outputs);
  return nodes_[index] = &node;
}

const FerrulePartition* AbiGraph::partition(const Border& border) {
  auto& partition = make<FerrulePartition>();
  partition.input_count = static_cast<uint32_t>(border.inputs.size());
  partition.output_count = static_cast<uint32_t>(border.outputs.size());
  partition.constant_count = static_cast<uint32_t>(border.constants.size());
  partition.inputs = values(border.inputs);
  partition.outputs = values(border.outputs);
  partition.constants = values(border.constants);
  return &partition;
}

}  // namespace ferrule::host
