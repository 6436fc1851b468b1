#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "core/operators/builder.hpp"
#include "core/graph/operator.hpp"
#include "core/passes/passes.hpp"

namespace ferrule::core {
namespace {

bool only_moves(const Node& node) {
  constexpr std::array kTargets{"aten.view.default", "aten.permute.default", "aten.expand.default",
                                "aten.slice.Tensor"};
  return std::ranges::count(kTargets, node.op->name) > 0;
}

/// Appends the nodes that make the cast's own value from the start of the path.
void cast_then_move(Graph& graph, const Node& cast, const std::vector<const Node*>& path) {
  Builder builder(graph, cast.debug_handle, graph.name_of(cast));
  Traced moved = builder[path.front()->inputs().front()].to(graph[cast.outputs.front()].type.dtype);
  for (const Node* step : path)
    moved = moved.call(step->op->name, {step->arguments.begin() + 1, step->arguments.end()});
  graph.nodes.back().outputs = cast.outputs;
}

}  // namespace

void hoist_input_casts(Graph& graph) {
  constexpr size_t kLongestPath = 16;
  std::unordered_map<ValueId, std::vector<const Node*>> paths;  // from an int64 input to each moved copy of it
  for (const ValueId input : graph.inputs) {
    if (graph[input].type.dtype == DType::kInt64) paths[input];
  }
  const std::deque<Node> nodes = std::exchange(graph.nodes, {});
  for (const Node& node : nodes) {
    const bool is_cast = node.op->name == kCast;
    const auto path = is_cast || only_moves(node) ? paths.find(node.inputs().front()) : paths.end();
    const bool is_on_path = path != paths.end();
    if (is_on_path && is_cast && !path->second.empty()) {
      cast_then_move(graph, node, path->second);
      continue;
    }
    graph.nodes.push_back(node);
    if (is_on_path && !is_cast && path->second.size() < kLongestPath) {
      std::vector<const Node*> longer = path->second;
      longer.push_back(&node);
      paths[node.outputs.front()] = std::move(longer);
    }
  }
}

}  // namespace ferrule::core
