#include <algorithm>
#include <utility>

#include "core/passes/passes.hpp"

namespace ferrule::core {

void remove_dead_code(Graph& graph) {
  std::vector<bool> is_live(graph.values.size());
  const auto mark = [&](ValueId id) { is_live[index_of(id)] = true; };
  for_each_result(graph, mark);
  std::deque<Node> nodes;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return is_live[index_of(id)]; })) continue;
    for_each_input(*node, mark);
    nodes.push_front(std::move(*node));
  }
  graph.nodes = std::move(nodes);
  remove_unused_values(graph);
}

void remove_unused_values(Graph& graph) {
  std::deque<Value> values;
  ValueIds new_ids(graph.values.size(), kNoValue);
  const auto renumber = [&](ValueId& id) {
    ValueId& new_id = new_ids[index_of(id)];
    if (new_id == kNoValue) {
      new_id = static_cast<ValueId>(values.size());
      values.push_back(std::move(graph[id]));
    }
    id = new_id;
  };
  std::ranges::for_each(graph.inputs, renumber);
  for (State& state : graph.states) renumber(state.input);
  for (Node& node : graph.nodes) {
    for_each_input(node, renumber);
    std::ranges::for_each(node.outputs, renumber);
  }
  for_each_result(graph, renumber);
  graph.values = std::move(values);
}

}  // namespace ferrule::core
