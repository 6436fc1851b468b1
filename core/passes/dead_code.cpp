#include <algorithm>
#include <utility>

#include "core/passes/passes.hpp"

namespace ferrule::core {

void remove_dead_code(Graph& graph) {
  std::vector<bool> is_live(graph.values.size());
  const auto mark = [&](ValueId id) { is_live[index_of(id)] = true; };
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs, [&](ValueId id) { return is_live[index_of(id)]; });
  };
  for_each_result(graph, mark);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!is_dead(*node)) for_each_input(*node, mark);
  }
  std::erase_if(graph.nodes, is_dead);
  remove_unused_values(graph);
}

void remove_unused_values(Graph& graph) {
  const auto for_each_id = [&](const auto& function) {
    std::ranges::for_each(graph.inputs, function);
    for (State& state : graph.states) function(state.input);
    for (Node& node : graph.nodes) {
      for_each_input(node, function);
      std::ranges::for_each(node.outputs, function);
    }
    for_each_result(graph, function);
  };
  ValueIds new_ids(graph.values.size(), kNoValue);
  for_each_id([&](ValueId id) { new_ids[index_of(id)] = id; });
  if (std::ranges::count(new_ids, kNoValue) == 0) return;

  auto kept = graph.values.begin();
  auto value = graph.values.begin();
  uint32_t count = 0;
  for (ValueId& id : new_ids) {
    if (id != kNoValue) {
      if (kept != value) *kept = std::move(*value);
      ++kept;
      id = ValueId{count++};
    }
    ++value;
  }
  graph.values.erase(kept, graph.values.end());
  for_each_id([&](ValueId& id) { id = new_ids[index_of(id)]; });
}

}  // namespace ferrule::core
