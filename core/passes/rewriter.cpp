#include "core/passes/rewriter.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/passes/passes.hpp"

namespace ferrule::core {

void Rewriter::sweep(Graph& graph, const Rule& rule) {
  Rewriter rewriter(graph);
  std::vector<size_t> order;
  bool has_changed = false;
  for (size_t node = 0, count = graph.nodes.size(); node < count; ++node) {
    const size_t first_new = graph.nodes.size();
    if (!rewriter.rewrite(node, rule)) {
      order.push_back(node);
      continue;
    }
    has_changed = true;
    for (size_t added = first_new; added < graph.nodes.size(); ++added) order.push_back(added);
  }
  if (!has_changed) return;
  std::deque<Node> all = std::exchange(graph.nodes, {});
  for (const size_t node : order) graph.nodes.push_back(std::move(all[node]));
  remove_dead_code(graph);
}

bool Rewriter::rewrite(size_t index, const Rule& rule) {
  node_ = &graph_.nodes[index];
  const ValueId output = node_->outputs.front();
  const Checkpoint before(graph_);
  builder_.reset();
  debug_handle_ = node_->debug_handle;
  const std::optional<Traced> result = rule(*this, *node_);
  const bool fits = result && result->type() == graph_[output].type;

  const size_t first_new = before.first_new_node();
  if (fits && graph_.nodes.size() > first_new && graph_.nodes.back().outputs.front() == *result) {
    graph_.nodes.back().outputs = {output};
    for (size_t added = first_new; added < graph_.nodes.size(); ++added) {
      graph_.nodes[added].debug_handle = debug_handle_;
      uses_.add(added);
    }
  } else {
    before.roll_back();
    if (!fits || index_of(*result) >= graph_.values.size() || !redirect(output, *result)) return false;
  }
  retire(index);
  return true;
}

bool Rewriter::redirect(ValueId from, ValueId to) {
  // A result of the model passes on its name, which an input or another result could not take. It keeps its layout.
  const bool is_result = uses_.is_result(from);
  if (is_result && (!uses_.producer_of(to) || uses_.is_result(to))) return false;
  if (is_result && !same_layout(graph_[from].type.shape, graph_[from].order, graph_[to].order)) return false;
  const auto replace = [&](ValueId& id) { id = id == from ? to : id; };
  const std::span<const uint32_t> listed = uses_.users_of(from);
  for (const uint32_t user : std::vector(listed.rbegin(), listed.rend())) {
    uses_.remove(user);
    for_each_input(graph_.nodes[user], replace);
    uses_.add(user);
  }
  if (is_result) {
    graph_[to].name = graph_[from].name;
    for_each_result(graph_, replace);
    uses_.move_results(from, to);
  }
  return true;
}

void Rewriter::retire(size_t index) {
  for (std::vector<size_t> pending{index}; !pending.empty();) {
    const size_t node = pending.back();
    pending.pop_back();
    uses_.remove(node);
    for_each_input(graph_.nodes[node], [&](ValueId input) {
      const std::optional<size_t> producer = uses_.producer_of(input);
      const auto is_unused = [&](ValueId id) { return uses_.count_of(id) == 0; };
      if (producer && std::ranges::all_of(graph_.nodes[*producer].outputs, is_unused) &&
          std::ranges::count(pending, *producer) == 0)
        pending.push_back(*producer);
    });
  }
}

Traced Rewriter::operator[](ValueId id) {
  if (!builder_)
    builder_.emplace(graph_, node_->debug_handle, graph_.name_of(*node_)).composite_types = &composite_types_;
  return (*builder_)[id];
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

std::optional<Traced> Rewriter::before_cast(Traced value, DType narrow) {
  const Node* cast = made_by(value, kCast);
  if (cast == nullptr) return {};
  const Traced source = operand(*cast, 0);
  const std::pair types(source.dtype(), value.dtype());
  const bool fits = types == std::pair(narrow, DType::kFloat32) || types == std::pair(DType::kFloat32, narrow);
  return fits ? std::optional(source) : std::nullopt;
}

std::optional<Traced> repeated_matrix(Rewriter& graph, Traced right) {
  if (right.rank() == 2) return right;
  const Shape matrix{right.size(-2), right.size(-1)};
  Traced source = graph.before_views(right);
  if (const Node* expand = graph.made_by(source, "aten.expand.default")) {
    if (source.rank() < 2 || Shape{source.size(-2), source.size(-1)} != matrix) return {};
    source = graph.operand(*expand, 0);
  }
  return source.shape() == matrix ? std::optional(source) : std::nullopt;
}

}  // namespace ferrule::core
