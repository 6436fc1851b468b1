#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/graph/operator.hpp"
#include "core/operators/builder.hpp"
#include "core/passes/passes.hpp"

namespace ferrule::core {
namespace {

/// Appends the nodes that make the cast's own value from the start of the path.
void cast_then_move(Graph& graph, const Node& cast, const std::vector<const Node*>& path) {
  Builder builder(graph, cast.debug_handle, graph.name_of(cast));
  Traced moved = builder[path.front()->first_input()].to(graph[cast.outputs.front()].type.dtype);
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
  if (paths.empty()) return;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const bool is_cast = node.op->name == kCast;
    const auto path =
        is_cast || node.op->traits.movement == Movement::kRearranges ? paths.find(node.first_input()) : paths.end();
    const bool is_on_path = path != paths.end();
    if (is_on_path && is_cast && !path->second.empty()) {
      cast_then_move(graph, node, path->second);
      continue;
    }
    const Node& kept = graph.nodes.emplace_back(std::move(node));
    if (is_on_path && !is_cast && path->second.size() < kLongestPath) {
      std::vector<const Node*> longer = path->second;
      longer.push_back(&kept);
      paths[kept.outputs.front()] = std::move(longer);
    }
  }
}

}  // namespace ferrule::core
