#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/graph/operator.hpp"
#include "core/graph/quantization.hpp"
#include "core/passes/passes.hpp"

namespace ferrule::core {
namespace {

/// Gathers constant nodes into a graph of their own.
class ConstantGraph {
 public:
  explicit ConstantGraph(const Graph& source) : source_(&source) { graph_.origins = source.origins; }

  bool computes(ValueId id) const { return ids_.contains(id) && !(*source_)[id].constant; }

  bool can_take(const Node& node) const {
    if (node.op->kind == Operator::Kind::kCustom || node.is_quantized) return false;
    bool are_known = true;
    for_each_input(node, [&](ValueId id) { are_known = are_known && ((*source_)[id].constant || computes(id)); });
    return are_known;
  }

  void take(Node node) {
    const auto translate = [&](ValueId& id) {
      const auto [entry, is_new] = ids_.try_emplace(id, static_cast<ValueId>(graph_.values.size()));
      if (is_new) graph_.values.push_back((*source_)[id]);
      id = entry->second;
    };
    for_each_input(node, translate);
    std::ranges::for_each(node.outputs, translate);
    graph_.nodes.push_back(std::move(node));
  }

  Graph finish(const ValueIds& outputs) && {
    for (const ValueId output : outputs) graph_.outputs.push_back(ids_.at(output));
    remove_dead_code(graph_);
    return std::move(graph_);
  }

 private:
  const Graph* source_;
  Graph graph_;
  std::unordered_map<ValueId, ValueId> ids_;
};

}  // namespace

void fold_constants(Graph& graph, size_t first_node, std::span<const ValueId> needed, const Evaluator& evaluate,
                    Dequantizes dequantizes) {
  ConstantGraph constants(graph);
  ValueIds wanted;
  std::unordered_set<ValueId> seen;
  const auto want = [&](ValueId id) {
    if (constants.computes(id) && seen.insert(id).second) wanted.push_back(id);
  };
  std::vector<size_t> remaining;
  for (size_t index = first_node; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (constants.can_take(node) && (dequantizes == Dequantizes::kFolded || !is_dequantize(node))) {
      constants.take(node);
    } else {
      for_each_input(node, want);
      remaining.push_back(index);
    }
  }
  std::ranges::for_each(needed, want);
  if (wanted.empty()) return;

  const std::vector<Tensor> results = evaluate(std::move(constants).finish(wanted));
  for (size_t index = 0; index < wanted.size(); ++index) {
    Value& value = graph[wanted[index]];
    value.constant = results[index].buffer;
    value.order = contiguous_order(value.order.size());
  }
  size_t end = first_node;
  for (const size_t index : remaining) {
    if (index != end) graph.nodes[end] = std::move(graph.nodes[index]);
    ++end;
  }
  graph.nodes.resize(end);
}

}  // namespace ferrule::core
