// PT2E quantizes around whole operators, which import may have split into views and a core. These rewrites bring each
// quantize and dequantize next to the arithmetic again, and change no result.
#include <algorithm>
#include <limits>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "core/graph/quantization.hpp"
#include "core/graph/uses.hpp"
#include "core/operators/builder.hpp"
#include "core/passes/passes.hpp"

namespace ferrule::core {
namespace {

ValueId& first_input(Node& node) { return std::get<ValueId>(node.arguments.front()); }

/// The dim of the result that runs along the input's `axis`, if one does.
std::optional<int64_t> axis_after(const Graph& graph, const Node& move, int64_t axis) {
  if (move.op->name == "aten.permute.default") {
    const Ints& dims = std::get<Ints>(move.argument("dims"));
    return std::ranges::find(dims, axis) - dims.begin();
  }
  if (move.op->name != "aten.view.default") return {};
  const std::span<const int64_t> from = graph[move.first_input()].type.shape;
  const std::span<const int64_t> to = graph[move.outputs.front()].type.shape;
  for (int64_t dim = 0; dim < std::ssize(to); ++dim) {
    if (to[dim] == from[axis] && element_count(to.first(dim)) == element_count(from.first(axis))) return dim;
  }
  return {};
}

/// Moves dequantizes behind the nodes that only pick elements, merges equal ones, and drops a quantize that undoes one.
class Sinker {
 public:
  explicit Sinker(Graph& graph) : graph_(graph) {}

  void run() {
    const auto replace = [&](ValueId& id) {
      if (const auto found = replacements_.find(id); found != replacements_.end()) id = found->second;
    };
    for (Node& node : std::exchange(graph_.nodes, {})) {
      for_each_input(node, replace);
      compare_integers(node);
      if (!sinks_through(node) && !cancels(node)) append(std::move(node));
    }
    for_each_result(graph_, replace);
  }

 private:
  const Node* dequantize_before(const Node& node) const {
    const auto found = dequantizes_.find(node.first_input());
    return found == dequantizes_.end() ? nullptr : found->second;
  }

  /// Dequantizing with one scale keeps the order of the elements.
  void compare_integers(Node& node) {
    const Node* source = node.op->traits.gives_indices ? dequantize_before(node) : nullptr;
    if (source == nullptr || source->op->name != kDequantize || !quantization_of(graph_, *source)) return;
    if (const ValueId stored = source->first_input(); size_of(graph_[stored].type.dtype) <= 2)
      first_input(node) = stored;
  }

  bool sinks_through(Node move) {
    const Node* source = move.op->only_picks_elements() ? dequantize_before(move) : nullptr;
    if (source == nullptr) return false;
    Node dequantize = *source;
    if (dequantize.op->has_parameter("axis")) {
      auto& axis = std::get<int64_t>(dequantize.arguments[dequantize.op->position_of("axis")]);
      const std::optional<int64_t> moved = axis_after(graph_, move, axis);
      if (!moved) return false;
      axis = *moved;
    }
    Value& real = graph_[move.outputs.front()];
    const ValueId stored = graph_.add_value(real.name, {graph_[first_input(dequantize)].type.dtype, real.type.shape});
    real.name += ".dequantized";
    first_input(move) = std::exchange(first_input(dequantize), stored);
    dequantize.outputs = std::exchange(move.outputs, {stored});
    append(std::move(move));
    append(std::move(dequantize));
    return true;
  }

  bool cancels(const Node& quantize) {
    const Node* source = quantize.op->name == kQuantize ? dequantize_before(quantize) : nullptr;
    if (source == nullptr) return false;
    const ValueId stored = source->first_input();
    const DType dtype = graph_[stored].type.dtype;
    const auto before = quantization_of(graph_, *source);
    const auto after = quantization_of(graph_, quantize);
    // float32 cannot hold every wider integer.
    if (!before || !after || !before->means_the_same_as(*after) || size_of(dtype) > 2 ||
        graph_[quantize.outputs.front()].type.dtype != dtype) {
      return false;
    }
    const auto [low, high] =
        ranges_.contains(stored) ? ranges_[stored] : std::pair(lowest_of(dtype), highest_of(dtype));
    if (low < after->minimum || high > after->maximum) return false;
    replacements_[quantize.outputs.front()] = stored;
    return true;
  }

  void append(Node node) {
    const ValueId output = node.outputs.front();
    if (is_dequantize(node)) {
      const Node*& latest = latest_dequantizes_[first_input(node)];
      if (latest != nullptr && latest->op == node.op && latest->arguments == node.arguments) {
        replacements_[output] = latest->outputs.front();
      } else {
        latest = dequantizes_[output] = &graph_.nodes.emplace_back(std::move(node));
      }
      return;
    }
    if (is_quantize(node)) {
      ranges_[output] = {std::get<int64_t>(node.argument("quant_min")), std::get<int64_t>(node.argument("quant_max"))};
    } else if (node.op->only_picks_elements() && ranges_.contains(first_input(node))) {
      ranges_[output] = ranges_.at(first_input(node));
    }
    graph_.nodes.push_back(std::move(node));
  }

  Graph& graph_;
  std::unordered_map<ValueId, ValueId> replacements_;
  std::unordered_map<ValueId, const Node*> dequantizes_;         ///< by result
  std::unordered_map<ValueId, const Node*> latest_dequantizes_;  ///< by input
  std::unordered_map<ValueId, std::pair<int64_t, int64_t>> ranges_;
};

/// The bounds of a ReLU, hardtanh or clamp.
std::optional<std::pair<double, double>> clamp_bounds(const Node& node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (node.op->name == "aten.relu.default") return std::pair(0.0, kInfinity);
  if (node.op->name != "aten.hardtanh.default" && node.op->name != "aten.clamp.default") return {};
  const auto bound = [&](size_t position, double none) {
    return std::holds_alternative<None>(node.arguments[position]) ? none : number_of(node.arguments[position]);
  };
  return std::pair(bound(1, -kInfinity), bound(2, kInfinity));
}

/// Moves quantizes before views and permutes, and turns a clamp before one into a narrower range of integers.
void hoist_quantizes(Graph& graph) {
  // It stays true of what is asked below: two nodes that swap places also swap their results.
  const Uses uses(graph);
  const auto producer_of = [&](ValueId id) {
    const std::optional<size_t> producer = uses.producer_of(id);
    return producer ? &graph.nodes[*producer] : nullptr;
  };
  for (Node& start : graph.nodes) {
    for (Node* quantize = &start; quantize->op->name == kQuantize;) {
      Node* const before = uses.count_of(first_input(*quantize)) == 1 ? producer_of(first_input(*quantize)) : nullptr;
      const std::optional<Quantization> quantization = quantization_of(graph, *quantize);
      if (before == nullptr || !quantization) break;
      if (const auto bounds = clamp_bounds(*before)) {
        // Straight after a dequantize, the clamp is an integer node of its own.
        const Node* const source = producer_of(first_input(*before));
        if (source != nullptr && is_dequantize(*source)) break;
        quantize->arguments[quantize->op->position_of("quant_min")] = quantization->quantize(bounds->first);
        quantize->arguments[quantize->op->position_of("quant_max")] = quantization->quantize(bounds->second);
        first_input(*quantize) = first_input(*before);
        continue;
      }
      if (before->op->name != "aten.view.default" && before->op->name != "aten.permute.default") break;
      Value& result = graph[quantize->outputs.front()];
      const ValueId stored = graph.add_value(result.name, {result.type.dtype, graph[first_input(*before)].type.shape});
      result.name = graph.name_of(*before);
      first_input(*quantize) = std::exchange(first_input(*before), stored);
      before->outputs = std::exchange(quantize->outputs, {stored});
      std::swap(*before, *quantize);
      quantize = before;
    }
  }
}

}  // namespace

void move_quantization(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return node.op->is_quantization_border(); })) return;
  Sinker(graph).run();
  remove_dead_code(graph);
  hoist_quantizes(graph);
  remove_dead_code(graph);
}

}  // namespace ferrule::core
