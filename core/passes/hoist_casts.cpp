#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "core/builder.hpp"
#include "core/operator.hpp"
#include "core/passes/passes.hpp"

namespace ferrule::core {
namespace {

bool only_moves(const Node& node) {
  constexpr std::array kTargets{"aten.view.default", "aten.permute.default", "aten.expand.default",
                                "aten.slice.Tensor"};
  return std::ranges::count(kTargets, node.op->name) > 0;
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
    if (path == paths.end() || !is_cast || path->second.empty()) {
      graph.nodes.push_back(node);
      if (path != paths.end() && !is_cast && path->second.size() < kLongestPath) {
        std::vector<const Node*> longer = path->second;
        longer.push_back(&node);
        paths[node.outputs.front()] = std::move(longer);
      }
      continue;
    }
    Builder builder(graph, node.debug_handle, graph.name_of(node));
    Traced moved = builder[path->second.front()->inputs().front()].to(graph[node.outputs.front()].type.dtype);
    for (const Node* step : path->second)
      moved = moved.call(step->op->name, {step->arguments.begin() + 1, step->arguments.end()});
    graph.nodes.back().outputs = node.outputs;
  }
}

}  // namespace ferrule::core
