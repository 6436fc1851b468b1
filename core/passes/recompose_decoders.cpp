// Finds the parts of a language model's decoder by their patterns.
#include <algorithm>
#include <set>

#include "core/operators/notation.hpp"
#include "core/passes/passes.hpp"
#include "core/passes/rewriter.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kAttention = "aten.scaled_dot_product_attention.default";
constexpr std::string_view kCacheAttention = "ferrule.cache_attention.default";

/// The tensor of which the value is that half of the last dim.
std::optional<Traced> whole_of(Rewriter& graph, Traced part, int64_t half) {
  const Node* slice = graph.made_only_for_this(part, "aten.slice.Tensor");
  if (slice == nullptr) return {};
  const Traced whole = graph.operand(*slice, 0);
  const bool fits = whole.size(-1) == 2 * part.size(-1) && std::get<int64_t>(slice->argument("step")) == 1 &&
                    std::get<int64_t>(slice->argument("start")) == half * part.size(-1);
  return fits ? std::optional(whole) : std::nullopt;
}

/// The x of cat(-x[half:], x[:half]).
std::optional<Traced> source_of_partners(Rewriter& graph, Traced partners) {
  const Node* join = graph.made_only_for_this(partners, "aten.cat.default");
  if (join == nullptr || partners.rank() != 4 || std::get<int64_t>(join->argument("dim")) != 3) return {};
  const ValueIds halves = join->inputs();
  const Node* negation = halves.size() == 2 ? graph.made_only_for_this(halves[0], "aten.neg.default") : nullptr;
  if (negation == nullptr) return {};
  const std::optional<Traced> second = whole_of(graph, graph.operand(*negation, 0), 1);
  const std::optional<Traced> first = whole_of(graph, graph[halves[1]], 0);
  return first && second && *first == ValueId{*second} ? first : std::nullopt;
}

Traced with_four_dims(Traced x) { return x.view(joined(Shape(4 - x.rank(), 1), x.shape())); }

/// x * cos + cat(-x[half:], x[:half]) * sin
std::optional<Traced> rotary_from_parts(Rewriter& graph, const Node& node) {
  const DType dtype = graph.dtype_of(node.outputs.front());
  if (node.op->name != "aten.add.Tensor" || !is_float(dtype) || dtype == DType::kFloat64) return {};
  for (const size_t side : {0, 1}) {
    const Node* straight = graph.made_only_for_this(std::get<ValueId>(node.arguments[side]), "aten.mul.Tensor");
    const Node* crossed = graph.made_only_for_this(std::get<ValueId>(node.arguments[1 - side]), "aten.mul.Tensor");
    for (size_t place = 0; place < 2 && straight != nullptr && crossed != nullptr; ++place) {
      const std::optional<Traced> x = source_of_partners(graph, graph.operand(*crossed, place));
      if (!x || std::ranges::count(straight->inputs(), ValueId{*x}) != 1) continue;
      const Traced cos = graph.operand(*straight, straight->first_input() == *x ? 1 : 0);
      const Traced sin = graph.operand(*crossed, 1 - place);
      const auto fits = [&](Traced table) {
        return table.dtype() == x->dtype() && table.rank() >= 1 && table.size(-1) == x->size(3);
      };
      if (x->type() == graph[node.outputs.front()].type() && fits(cos) && fits(sin))
        return x->call("ferrule.rotary.default", {with_four_dims(cos), with_four_dims(sin)});
    }
  }
  return {};
}

/// The heads before each was repeated for the queries that share it, or else the same.
Traced before_repeating(Rewriter& graph, Traced heads) {
  const Node* expand = graph.made_by(graph.before_views(heads), "aten.expand.default");
  if (expand == nullptr) return heads;
  const Traced source = graph.operand(*expand, 0);
  const Shape& repeated = graph[expand->outputs.front()].shape();
  if (repeated.size() != 5 || repeated[1] * repeated[2] != heads.size(1) ||
      source.shape() != Shape{heads.size(0), repeated[1], 1, heads.size(2), heads.size(3)})
    return heads;
  return graph.before_views(source).view({heads.size(0), repeated[1], heads.size(2), heads.size(3)});
}

std::optional<Traced> plainer_attention(Rewriter& graph, const Node& node, const std::set<ValueId>& new_states) {
  if (node.op->name != kAttention) return {};
  const Traced query = graph.operand(node, 0);
  const auto fits = [&](Traced heads) {
    return heads.rank() == 4 && !heads.is_empty() && heads.dtype() == query.dtype() && heads.size(0) == query.size(0) &&
           heads.size(1) == graph.operand(node, 1).size(1);
  };
  if (query.rank() != 4 || query.is_empty() || !fits(graph.operand(node, 1)) || !fits(graph.operand(node, 2)))
    return {};
  const Traced key = before_repeating(graph, graph.operand(node, 1));
  const Traced value = before_repeating(graph, graph.operand(node, 2));
  if (key.size(1) != value.size(1) || query.size(1) % key.size(1) != 0) return {};

  const auto* mask = std::get_if<ValueId>(&node.argument("attn_mask"));
  if (mask != nullptr && graph.dtype_of(*mask) == DType::kBool && new_states.contains(key) &&
      new_states.contains(value)) {
    const Traced flags = graph[*mask];
    const bool has_a_row_each = flags.rank() >= 1 && flags.size(-1) == key.size(2) &&
                                graph[node.outputs.front()].shape() == joined(sizes_of(query, 0, 3), {value.size(3)});
    if (has_a_row_each) return query.call(kCacheAttention, {key, value, with_four_dims(flags), node.argument("scale")});
  }
  if (key.size(1) == graph.operand(node, 1).size(1)) return {};
  std::vector<Argument> arguments = node.arguments;
  arguments[1] = key;
  arguments[2] = value;
  arguments[node.op->position_of("enable_gqa")] = true;
  return query.builder().call(kAttention, std::move(arguments));
}

}  // namespace

void recompose_decoders(Graph& graph) {
  std::set<ValueId> new_states;
  for (const State& state : graph.states) new_states.insert(state.output);
  Rewriter::sweep(graph, [&](Rewriter& rewriter, const Node& node) {
    const std::optional<Traced> result = rotary_from_parts(rewriter, node);
    return result ? result : plainer_attention(rewriter, node, new_states);
  });
  // Each layer works out its positions for itself.
  if (std::ranges::any_of(graph.nodes, [](const Node& node) { return node.op->name == kCacheAttention; }))
    merge_repeats(graph);
}

}  // namespace ferrule::core
