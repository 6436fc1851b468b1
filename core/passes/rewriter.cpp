#include "core/passes/rewriter.hpp"

#include <cstring>
#include <utility>

#include "core/passes/passes.hpp"

namespace ferrule::core {

Rewriter::Rewriter(Graph& graph)
    : graph_(graph), uses_(graph.values.size()), is_result_(uses_.size()), replacements_(uses_.size(), kNoValue) {
  const auto count = [&](ValueId id) { ++uses_[index_of(id)]; };
  for (const Node& node : graph.nodes) for_each_input(node, count);
  for (const ValueId result : graph.results()) {
    count(result);
    is_result_[index_of(result)] = true;
  }
}

void Rewriter::sweep(Graph& graph, const Rule& rule) {
  Rewriter rewriter(graph);
  bool has_changed = false;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const size_t first = graph.nodes.size();
    has_changed |= rewriter.rewrite(std::move(node), rule);
    rewriter.producers_.resize(graph.values.size());
    for (size_t index = first; index < graph.nodes.size(); ++index)
      rewriter.producers_[index_of(graph.nodes[index].outputs.front())] = &graph.nodes[index];
  }
  for_each_result(graph, [&](ValueId& result) { result = rewriter.replacement_of(result); });
  if (has_changed) remove_dead_code(graph);
}

bool Rewriter::rewrite(Node node, const Rule& rule) {
  for_each_input(node, [&](ValueId& input) { input = replacement_of(input); });
  const ValueId output = node.outputs.front();
  const Checkpoint before(graph_);
  Builder builder(graph_, node.debug_handle, graph_.name_of(node));
  builder_ = &builder;
  debug_handle_ = node.debug_handle;
  const std::optional<Traced> result = rule(*this, node);
  builder_ = nullptr;

  if (result && result->type() == graph_[output].type) {
    for (size_t index = before.first_new_node(); index < graph_.nodes.size(); ++index)
      graph_.nodes[index].debug_handle = debug_handle_;
    if (graph_.nodes.size() > before.first_new_node() && graph_.nodes.back().outputs.front() == *result) {
      graph_.nodes.back().outputs = {output};
      return true;
    }
    // A result of the model passes on its name, which an input or another result could not take.
    const bool is_named = is_result_[index_of(output)];
    if (index_of(*result) < uses_.size() &&
        (!is_named || (producer_of(*result) != nullptr && !is_result_[index_of(*result)]))) {
      if (is_named) {
        graph_[*result].name = graph_[output].name;
        is_result_[index_of(*result)] = true;
      }
      replacements_[index_of(output)] = *result;
      uses_[index_of(*result)] += uses_[index_of(output)] - 1;
      return true;
    }
  }
  before.roll_back();
  graph_.nodes.push_back(std::move(node));
  return false;
}

const Node* Rewriter::producer_of(ValueId id) const {
  return index_of(id) < producers_.size() ? producers_[index_of(id)] : nullptr;
}

const Node* Rewriter::made_by(ValueId id, std::string_view target) const {
  const Node* producer = producer_of(id);
  return producer != nullptr && producer->op->name == target ? producer : nullptr;
}

const Node* Rewriter::made_only_for_this(ValueId id, std::string_view target) const {
  return uses_of(id) == 1 ? made_by(id, target) : nullptr;
}

std::optional<double> Rewriter::number_in(ValueId id) const {
  if (const Node* expand = made_by(id, "aten.expand.default")) id = std::get<ValueId>(expand->arguments.front());
  const Value& value = graph_[id];
  const size_t size = size_of(value.type.dtype);
  const size_t bytes = value.type.byte_count();
  if (!value.constant || !is_float(value.type.dtype) || bytes == 0 ||
      std::memcmp(value.constant->data(), value.constant->data() + size, bytes - size) != 0)
    return {};
  return load_as<double>(value.type.dtype, value.constant->data(), 0);
}

Traced Rewriter::before_views(Traced value) {
  const Node* view = made_by(value, "aten.view.default");
  return view != nullptr ? operand(*view, 0) : value;
}

}  // namespace ferrule::core
