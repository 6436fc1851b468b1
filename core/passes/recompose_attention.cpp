// Finds product, scaling, masks, softmax, product, and makes it one attention.
#include <cfloat>
#include <cmath>

#include "core/operators/notation.hpp"
#include "core/operators/promotion.hpp"
#include "core/passes/passes.hpp"
#include "core/passes/rewriter.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kProduct = "aten.bmm.default";
constexpr std::string_view kWhere = "aten.where.self";
constexpr std::string_view kNot = "aten.logical_not.default";

Shape matrix_of(Traced x) { return x.rank() < 2 ? Shape{} : sizes_of(x, x.rank() - 2, x.rank()); }

/// Follows first operands back through these operators, and returns the first node of the run.
const Node* back_through(Rewriter& graph, Traced value, std::initializer_list<std::string_view> targets) {
  const Node* node = nullptr;
  for (const std::string_view target : targets) {
    node = graph.made_by(value, target);
    if (node == nullptr) return nullptr;
    if (target == "aten.amax.default" &&
        (std::get<Ints>(node->argument("dim")) != Ints{value.rank() - 1} || !std::get<bool>(node->argument("keepdim"))))
      return nullptr;
    if (target == "aten.eq.Tensor" && graph.number_in(graph.operand(*node, 1)) != -kInfinity) return nullptr;
    value = graph.operand(*node, 0);
  }
  return node;
}

/// Whether the condition says that a row of the scores is all -infinity, in PyTorch's spelling or in ours.
bool finds_empty_rows(Rewriter& graph, Traced condition, Traced scores) {
  const Node* first = back_through(graph, condition, {kNot, "aten.amax.default", kNot, "aten.eq.Tensor"});
  if (first == nullptr) first = back_through(graph, condition, {"aten.eq.Tensor", "aten.amax.default"});
  return first != nullptr && graph.operand(*first, 0) == ValueId{scores};
}

/// One thing that is done to the scores, which are the node's operand at `position`.
struct Change {
  const Node* node;
  size_t position;
};

/// The way from the first product to these scores, last change first. Returns that product.
const Node* trace_scores(Rewriter& graph, Traced scores, DType dtype, size_t readers, std::vector<Change>& changes) {
  constexpr size_t kMostChanges = 8;
  if (is_16_bit_float(dtype) && graph.uses_of(scores) == readers) {
    if (const std::optional<Traced> before = graph.before_cast(scores, dtype))
      return trace_scores(graph, *before, dtype, 1, changes);
  }
  const Node* node = graph.producer_of(scores);
  if (node == nullptr || graph.uses_of(scores) != readers || changes.size() > kMostChanges) return nullptr;
  const std::string& target = node->op->name;
  if (target == kProduct) return scores.dtype() == dtype ? node : nullptr;

  const bool scales = target == "aten.mul.Tensor" || target == "aten.div.Tensor";
  const bool is_view = target == "aten.view.default";
  if (!is_view && !scales && target != "aten.add.Tensor" && target != kWhere) return nullptr;
  const size_t first = target == kWhere ? 1 : 0;
  for (size_t side = 0; side < (is_view || target == "aten.div.Tensor" ? 1 : 2); ++side) {
    const Traced before = graph.operand(*node, first + side);
    if (is_view ? matrix_of(before) != matrix_of(scores) : before.shape() != scores.shape()) continue;
    if ((scales || target == kWhere) && !graph.number_in(graph.operand(*node, first + 1 - side))) continue;
    changes.push_back({node, first + side});
    if (const Node* product = trace_scores(graph, before, dtype, 1, changes)) return product;
    changes.pop_back();
  }
  return nullptr;
}

/// What the changes come to: where(hidden, fill, scale * product + bias)
struct Scoring {
  double scale = 1;
  std::optional<Traced> bias;
  std::optional<Traced> hidden;
  double fill = 0;

  /// Returns false if the result cannot be written that way.
  bool apply(Rewriter& graph, Change change) {
    const Node& node = *change.node;
    const std::string& target = node.op->name;
    const Traced before = graph.operand(node, change.position);
    if (target == "aten.view.default") {
      for (std::optional<Traced>* mask : {&bias, &hidden}) {
        if (*mask && (*mask)->rank() > 2)
          *mask = (*mask)->expand(before.shape()).view(std::get<Ints>(node.arguments[1]));
      }
      return true;
    }
    if (hidden) return false;
    const Traced other = graph.operand(node, (target == kWhere ? 3 : 1) - change.position);
    const double number = graph.number_in(other).value_or(kNaN);
    if (target == kWhere) {
      hidden = change.position == 2 ? graph.operand(node, 0) : ~graph.operand(node, 0);
      fill = number;
    } else if (target == "aten.add.Tensor") {
      if (number != 0) bias = bias ? *bias + other : other;
    } else {
      scale = target == "aten.mul.Tensor" ? scale * number : scale / number;
      if (bias) bias = bias->call(target, {other});
    }
    return true;
  }

  /// Takes in a number that multiplies the queries or the keys.
  Traced unscaled(Rewriter& graph, Traced operand) {
    const Node* product = graph.made_by(operand, "aten.mul.Tensor");
    for (size_t side = 0; side < 2 && product != nullptr; ++side) {
      const std::optional<double> number = graph.number_in(graph.operand(*product, 1 - side));
      if (!number || graph.operand(*product, side).shape() != operand.shape()) continue;
      scale *= *number;
      return graph.operand(*product, side);
    }
    return operand;
  }
};

/// The bool mask that a bias of zeros and -infinity was made from, or else the bias.
Traced plainest_mask(Rewriter& graph, Traced bias) {
  const Node* choice = graph.made_by(bias, kWhere);
  const bool is_bool = choice != nullptr && graph.number_in(graph.operand(*choice, 1)) == 0 &&
                       graph.number_in(graph.operand(*choice, 2)) == -kInfinity;
  return is_bool ? graph.operand(*choice, 0) : bias;
}

/// The lowest float16 hides a key by swallowing its score. Attention adds in float32, where that takes the lowest
/// float.
Traced in_float32(Traced bias) {
  const Traced wide = bias.widened();
  return where(wide.call("aten.eq.Scalar", {-65504.0}), double{-FLT_MAX}, wide);
}

std::optional<Traced> attention_ending_in(Rewriter& graph, const Node& last) {
  const DType dtype = graph.dtype_of(last.outputs.front());
  if (last.op->name != kProduct || (dtype != DType::kFloat32 && !is_16_bit_float(dtype))) return {};
  const Traced stacked = graph.operand(last, 0);
  Traced weights = graph.before_views(stacked);
  if (graph.uses_of(stacked) != 1 || matrix_of(weights) != matrix_of(stacked)) return {};
  if (graph.uses_of(weights) == 1) weights = graph.before_cast(weights, dtype).value_or(weights);
  const Node* zeroing = graph.made_only_for_this(weights, kWhere);
  if (zeroing != nullptr) weights = graph.operand(*zeroing, 2);
  const Node* softmax = graph.made_only_for_this(weights, "aten._softmax.default");
  if (softmax == nullptr || std::get<int64_t>(softmax->argument("dim")) != weights.rank() - 1 ||
      element_count(weights.shape()) != element_count(stacked.shape()))
    return {};
  const Traced scores = graph.operand(*softmax, 0);
  const bool is_safe = zeroing != nullptr;
  if (is_safe && (graph.number_in(graph.operand(*zeroing, 1)) != 0 ||
                  !finds_empty_rows(graph, graph.operand(*zeroing, 0), scores)))
    return {};

  std::vector<Change> changes;
  const Node* first = trace_scores(graph, scores, dtype, is_safe ? 2 : 1, changes);
  if (first == nullptr || graph.operand(*first, 0).is_empty()) return {};
  Scoring scoring;
  for (; !changes.empty(); changes.pop_back()) {
    if (!scoring.apply(graph, changes.back())) return {};
  }
  const Shape batch = sizes_of(scores, 0, scores.rank() - 2);
  const auto unstacked = [&](const Node& product, size_t position) {
    const Traced matrices = graph.operand(product, position);
    const Traced source = graph.before_views(matrices);
    return (&product == first ? scoring.unscaled(graph, source) : source).view(joined(batch, matrix_of(matrices)));
  };
  const Traced query = unstacked(*first, 0);
  const Traced key = unstacked(*first, 1).transpose(-2, -1);
  const Traced value = unstacked(last, 1);
  if ((is_safe && scoring.hidden) || !std::isnormal(static_cast<float>(scoring.scale))) return {};

  if (scoring.bias && dtype == DType::kFloat16) scoring.bias = in_float32(*scoring.bias);

  const auto optional = [](const std::optional<Traced>& mask) { return mask ? Argument(*mask) : None{}; };
  const Traced result =
      is_safe || (!scoring.bias && !scoring.hidden)
          ? query.call("aten.scaled_dot_product_attention.default",
                       {key, value, scoring.bias ? Argument(plainest_mask(graph, *scoring.bias)) : None{}, 0.0, false,
                        scoring.scale})
          : query.call("ferrule.attention.default",
                       {key, value, scoring.scale, optional(scoring.bias), optional(scoring.hidden), scoring.fill});
  return result.view(graph[last.outputs.front()].shape());
}

}  // namespace

void recompose_attention(Graph& graph) { Rewriter::sweep(graph, attention_ending_in); }

}  // namespace ferrule::core
