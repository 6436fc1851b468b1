#include "host/inspect/excerpt.hpp"

#include <algorithm>
#include <utility>

#include "core/operators/builder.hpp"
#include "core/passes/quantized/integer_nodes.hpp"

namespace ferrule::host {
namespace {

using core::Traced;
using core::ValueId;

/// Of the conversions at the excerpt's borders, which are not under test.
constexpr uint32_t kBorderHandle = 0;

Traced in_order(Traced value, const DimOrder& order, Excerpt::Borders borders) {
  const core::Value& known = value.builder().graph()[value];
  if (borders == Excerpt::Borders::kDirect && same_layout(known.type.shape, known.order, order)) return value;
  const Traced moved = value.call(core::kReorder, {core::Ints(order.begin(), order.end())});
  value.builder().graph()[moved].quantization = known.quantization;
  return moved;
}

/// `node` has the inputs of the builder's graph, and the outputs of the whole one.
core::ValueIds append_copy(core::Builder& builder, core::Node node, const core::Graph& whole) {
  std::vector<core::TensorType> types;
  types.reserve(node.outputs.size());
  for (const ValueId output : node.outputs) types.push_back(whole[output].type);
  if (node.op->name == core::kReorder) return builder.call(*node.op, std::move(node.arguments));
  if (node.is_quantized) return {call_in_floats(builder, node, whole[node.outputs.front()])};
  return builder.append(*node.op, std::move(node.arguments), std::move(types));
}

}  // namespace

core::Tensor in_c_order(const core::Value& value, const core::Buffer& memory) {
  return core::Tensor::gather(memory, value.type, strides_of(value.type.shape, value.order));
}

Excerpt::Excerpt(const core::Uses& uses, core::NodeRange nodes, Borders borders) : border_(border_of(uses, nodes)) {
  const core::Graph& whole = uses.graph();
  graph_.origins.add({"border", std::string(core::kReorder), ""});
  core::Builder at_border(graph_, kBorderHandle, "border");
  std::map<ValueId, ValueId> copies;
  for (const ValueId id : border_.inputs) {
    const ValueId input = graph_.inputs.emplace_back(graph_.add_value(whole[id].name, whole[id].type));
    graph_[input].quantization = whole[id].quantization;
    copies[id] = in_order(at_border[input], whole[id].order, borders);
  }
  for (const ValueId id : border_.constants) {
    const core::Value& value = whole[id];
    copies[id] =
        graph_.add_constant(value.name, core::Tensor::gather(value.constant.value_or(core::Buffer()), value.type,
                                                             strides_of(value.type.shape, value.order)));
    graph_[copies[id]].quantization = value.quantization;
  }
  for (size_t index = nodes.begin; index < nodes.end; ++index) {
    core::Node node = whole.nodes[index];
    for_each_input(node, [&](ValueId& input) { input = copies.at(input); });
    core::Builder builder(graph_, graph_.origins.add(whole.origins[node.debug_handle]), whole.name_of(node));
    const core::ValueIds results = append_copy(builder, node, whole);
    for (size_t output = 0; output < results.size(); ++output) {
      core::Value& copy = graph_[copies[node.outputs[output]] = results[output]];
      copy.name = whole[node.outputs[output]].name;
      copy.quantization = whole[node.outputs[output]].quantization;
    }
  }
  for (const ValueId id : border_.outputs)
    graph_.outputs.push_back(in_order(at_border[copies.at(id)], contiguous_order(whole[id].order.size()), borders));
}

std::vector<core::Tensor> Excerpt::inputs_from(const Values& values) const {
  std::vector<core::Tensor> inputs;
  inputs.reserve(border_.inputs.size());
  // Copies, because a faulty backend may write to them.
  for (const ValueId id : border_.inputs)
    inputs.push_back({values.at(id).type, core::Buffer::copy_of(values.at(id).buffer.bytes())});
  return inputs;
}

std::optional<PreparedLowering> Excerpt::lower_on(const std::string& backend, BackendSet& backends) const {
  const std::string reference(kReferenceBackend);
  PreparedLowering lowered = lower(graph_, backends,
                                   {.backends = {backend, reference},
                                    .preference = {.first_choices = {{kBorderHandle, reference}}},
                                    .weighs_transfers = false});
  const core::Lowering& lowering = *lowered.lowering;
  bool has_nodes = false;
  for (const core::Partition& partition : lowering.partitions) {
    has_nodes = has_nodes || partition.backend == backend;
    for (size_t node = partition.nodes().begin; node < partition.nodes().end; ++node) {
      if (partition.backend != backend && lowering.graph.nodes[node].op->name != core::kReorder) return {};
    }
  }
  return has_nodes ? std::optional(std::move(lowered)) : std::nullopt;
}

}  // namespace ferrule::host
