#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/graph/uses.hpp"
#include "core/operators/builder.hpp"
#include "core/operators/normalization.hpp"
#include "core/passes/passes.hpp"

namespace ferrule::core {
namespace {

bool has_constant_parameters(const Graph& graph, const Node& node) {
  const ValueIds inputs = node.inputs();
  return std::all_of(inputs.begin() + 1, inputs.end(), [&](ValueId id) { return graph[id].constant.has_value(); });
}

/// Whether dim 1 of the node's result is made by its weight's output channels. Scaled float16 weights could leave that
/// type's narrow range, so those are left alone.
bool takes_a_norm(const Graph& graph, const Node& node) {
  const bool is_layer = node.op->name == "aten.convolution.default" ||
                        (node.op->name == "aten.linear.default" && graph[node.outputs[0]].type.shape.size() == 2);
  return is_layer && graph[node.outputs[0]].type.dtype != DType::kFloat16 && has_constant_parameters(graph, node);
}

Traced scale_output_channels(const Node& layer, Traced weight, Traced scale) {
  if (!layer.op->has_parameter("transposed") || !std::get<bool>(layer.argument("transposed"))) {
    return (weight.view({weight.size(0), -1}) * scale.unsqueeze(1)).view(weight.shape());
  }
  // A transposed weight is [groups * inputs, outputs, ...].
  const int64_t groups = std::get<int64_t>(layer.argument("groups"));
  return (weight.view({groups, weight.size(0) / groups, weight.size(1), -1}) * scale.view({groups, 1, -1, 1}))
      .view(weight.shape());
}

/// Appends the nodes for the new weight and bias, and points the layer at them. Another layer may share the old ones.
void absorb(Graph& graph, Node& layer, const Node& norm) {
  Builder builder(graph, layer.debug_handle, graph.name_of(layer));
  const auto [scale, shift] = batch_norm_affine(builder, norm);
  Argument& weight = layer.arguments[layer.op->position_of("weight")];
  Argument& bias = layer.arguments[layer.op->position_of("bias")];
  const Traced old_weight = builder[std::get<ValueId>(weight)];
  weight = scale_output_channels(layer, old_weight.widened(), scale).to(old_weight.dtype());
  bias = (std::holds_alternative<None>(bias) ? shift : scale * bias + shift).to(old_weight.dtype());
}

}  // namespace

void fold_batch_norms(Graph& graph) {
  const auto is_norm = [&](const Node& node) {
    return node.op->name == kBatchNorm && has_constant_parameters(graph, node);
  };
  if (std::ranges::none_of(graph.nodes, is_norm)) return;
  const Uses uses(graph);
  const std::deque<Node> nodes = std::exchange(graph.nodes, {});
  const auto only_norm_of = [&](ValueId id) -> const Node* {
    if (uses.count_of(id) != 1 || uses.is_result(id)) return nullptr;
    const Node& user = nodes[uses.users_of(id).front()];
    return is_norm(user) ? &user : nullptr;
  };

  std::unordered_map<ValueId, ValueId> replacements;
  const auto replace = [&](ValueId& id) {
    if (const auto found = replacements.find(id); found != replacements.end()) id = found->second;
  };
  for (Node node : nodes) {
    const ValueId output = node.outputs.front();
    if (replacements.contains(output)) continue;
    for_each_input(node, replace);
    if (const Node* norm = only_norm_of(output); norm != nullptr && takes_a_norm(graph, node)) {
      absorb(graph, node, *norm);
      replacements[norm->outputs.front()] = output;
    }
    graph.nodes.push_back(std::move(node));
  }
  for_each_result(graph, replace);
}

}  // namespace ferrule::core
