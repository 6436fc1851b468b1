#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/generic/join_quantizers.hpp"
#include "core/graph/operator.hpp"
#include "core/passes/passes.hpp"

namespace ferrule::core {

void merge_repeats(Graph& graph) {
  constexpr size_t kLargestCompared = 16 << 10;
  ValueIds replacements(graph.values.size(), kNoValue);
  std::vector<bool> is_result(graph.values.size());
  for_each_result(graph, [&](ValueId id) { is_result[index_of(id)] = true; });
  // Each call of a rule has made its own constant of a number, or of zeros.
  const auto describe = [&](ValueId id, std::string& key) {
    const Value& value = graph[id];
    const bool is_small = value.constant && value.constant->size() <= kLargestCompared;
    append_to_key(is_small, key);
    if (!is_small) return append_to_key(id, key);
    append_to_key(value.type.shape, key);
    append_to_key(value.type.dtype, key);
    append_to_key(value.constant->text(), key);
  };

  std::unordered_map<std::string, ValueId> known;
  for (Node& node : graph.nodes) {
    for_each_input(node, [&](ValueId& id) {
      if (replacements[index_of(id)] != kNoValue) id = replacements[index_of(id)];
    });
    const ValueId output = node.outputs.front();
    if (node.op->kind == Operator::Kind::kCustom || node.outputs.size() > 1 || is_result[index_of(output)]) continue;
    if (node.op->name == kRoundRows) continue;  // It costs less inside each layer than as a step of its own.
    const auto [first, is_new] = known.try_emplace(key_of(*node.op, node.arguments, describe), output);
    if (!is_new) replacements[index_of(output)] = first->second;
  }
  remove_dead_code(graph);
}

}  // namespace ferrule::core
