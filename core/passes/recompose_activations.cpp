// Finds activations that are written out. There are too many ways to write one for a list of patterns, so the
// arithmetic is multiplied out to plain(x) + factor(x) * curve(inner(x)), with polynomials, and that is looked up.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <unordered_map>

#include "core/operators/notation.hpp"
#include "core/passes/passes.hpp"
#include "core/passes/rewriter.hpp"

namespace ferrule::core {
namespace {

/// From the constant term up.
using Polynomial = std::array<double, 4>;

enum class Curve : uint8_t { kNone, kErf, kTanh, kSigmoid, kHardSigmoid, kClamp };

struct Formula {
  Polynomial plain{};
  Polynomial factor{};
  Curve curve = Curve::kNone;
  Polynomial inner{};
  double low = -kInfinity;  ///< of a clamp
  double high = kInfinity;
};

struct Known {
  Formula formula;
  const char* target;
  const char* variant = nullptr;
};

constexpr double kRootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr Polynomial kHalfX{0, 0.5};
constexpr Polynomial kX{0, 1};
constexpr std::array<Known, 6> kKnown{{
    {{kHalfX, kHalfX, Curve::kErf, {0, 1 / std::numbers::sqrt2}}, "aten.gelu.default", "none"},
    {{kHalfX, kHalfX, Curve::kTanh, {0, kRootTwoOverPi, 0, kRootTwoOverPi * 0.044715}}, "aten.gelu.default", "tanh"},
    {{{}, kX, Curve::kSigmoid, kX}, "aten.silu.default"},
    {{{}, kX, Curve::kHardSigmoid, kX}, "aten.hardswish.default"},
    {{{}, {0, 1.0 / 6}, Curve::kClamp, {3, 1}, 0, 6}, "aten.hardswish.default"},
    {{{}, {1.0 / 6}, Curve::kClamp, {3, 1}, 0, 6}, "aten.hardsigmoid.default"},
}};

/// Constants may be written with six digits, which moves no result by more than rounding does.
bool is_same(const Formula& left, const Formula& right) {
  const auto is_close = [](double x, double y) { return std::abs(x - y) <= 3e-6 * std::abs(y); };
  return left.curve == right.curve && left.low == right.low && left.high == right.high &&
         std::ranges::equal(left.plain, right.plain, is_close) &&
         std::ranges::equal(left.factor, right.factor, is_close) &&
         std::ranges::equal(left.inner, right.inner, is_close);
}

/// A term of too high a power makes it NaN, which matches nothing.
Polynomial times(const Polynomial& left, const Polynomial& right) {
  Polynomial product{};
  for (size_t first = 0; first < left.size(); ++first) {
    for (size_t second = 0; second < right.size(); ++second) {
      if (left[first] == 0 || right[second] == 0) continue;
      if (first + second >= product.size()) return {kNaN};
      product[first + second] += left[first] * right[second];
    }
  }
  return product;
}

Curve curve_of(const Node& node) {
  const std::string& target = node.op->name;
  if (target == "aten.erf.default") return Curve::kErf;
  if (target == "aten.tanh.default") return Curve::kTanh;
  if (target == "aten.sigmoid.default") return Curve::kSigmoid;
  if (target == "aten.hardsigmoid.default") return Curve::kHardSigmoid;
  return target == "aten.clamp.default" || target == "aten.hardtanh.default" ? Curve::kClamp : Curve::kNone;
}

bool is_arithmetic(const Node& node) {
  const std::string& target = node.op->name;
  return target == "aten.mul.Tensor" || target == "aten.add.Tensor" || target == "aten.div.Tensor";
}

std::optional<Formula> curve_around(const Node& node, Formula inside) {
  const Curve curve = curve_of(node);
  const bool is_bare_clamp =
      inside.curve == Curve::kClamp && inside.plain == Polynomial{} && inside.factor == Polynomial{1};
  if (inside.curve == Curve::kNone) {
    inside = {{}, {1}, curve, inside.plain};
  } else if (curve != Curve::kClamp || !is_bare_clamp) {
    return {};
  }
  if (curve != Curve::kClamp) return inside;
  const auto bound = [&](size_t position, double fallback) {
    return std::holds_alternative<None>(node.arguments[position]) ? fallback : number_of(node.arguments[position]);
  };
  for (double* end : {&inside.low, &inside.high})
    *end = std::min(std::max(*end, bound(1, -kInfinity)), bound(2, kInfinity));
  return inside;
}

std::optional<Formula> combined(const Node& node, Formula left, Formula right) {
  if (node.op->name == "aten.div.Tensor") {
    if (right.curve != Curve::kNone || right.plain != Polynomial{right.plain[0]}) return {};
    right.plain[0] = 1 / right.plain[0];
  }
  if (right.curve != Curve::kNone) std::swap(left, right);
  if (right.curve != Curve::kNone) return {};
  if (node.op->name == "aten.add.Tensor") {
    std::ranges::transform(left.plain, right.plain, left.plain.begin(), std::plus());
  } else {
    left.plain = times(left.plain, right.plain);
    left.factor = times(left.factor, right.plain);
  }
  return left;
}

/// Multiplies out what a node computes from one value.
class Expansion {
 public:
  Expansion(Rewriter& graph, ValueId x) : graph_(graph), x_(x) {}

  std::optional<Formula> of(const Node& node) {
    if (++nodes_ > kMostNodes) return {};
    if (!is_arithmetic(node) && curve_of(node) == Curve::kNone) return {};
    const std::optional<Formula> left = of(graph_.operand(node, 0));
    if (!left) return {};
    if (!is_arithmetic(node)) return curve_around(node, *left);
    const std::optional<Formula> right = of(graph_.operand(node, 1));
    return right ? combined(node, *left, *right) : std::nullopt;
  }

 private:
  static constexpr int kMostNodes = 16;

  std::optional<Formula> of(Traced value) {
    if (value == x_) return Formula{kX};
    if (const std::optional<double> number = graph_.number_in(value)) return Formula{{*number}};
    const Node* producer = graph_.producer_of(value);
    return producer != nullptr ? of(*producer) : std::nullopt;
  }

  Rewriter& graph_;
  ValueId x_;
  int nodes_ = 0;
};

/// Tries, as x, each value on the way into the curve.
std::optional<Traced> activation_ending_in(Rewriter& graph, const Node& last, ValueId into_curve) {
  constexpr size_t kMostTries = 12;
  ValueIds tries{into_curve};
  for (size_t next = 0; next < std::min(tries.size(), kMostTries); ++next) {
    const Traced x = graph[tries[next]];
    const std::optional<Formula> formula = Expansion(graph, x).of(last);
    for (const auto& [known, target, variant] : kKnown) {
      if (formula && is_same(*formula, known)) return variant != nullptr ? x.call(target, {variant}) : x.call(target);
    }
    const Node* producer = graph.producer_of(x);
    if (producer == nullptr || (!is_arithmetic(*producer) && curve_of(*producer) != Curve::kClamp)) continue;
    for (const ValueId input : producer->inputs()) {
      if (!graph.is_constant(input) && std::ranges::count(tries, input) == 0) tries.push_back(input);
    }
  }
  return {};
}

}  // namespace

void recompose_activations(Graph& graph) {
  constexpr int kMostStepsBehind = 4;
  struct Behind {
    ValueId into_curve;
    int steps;
  };
  std::unordered_map<ValueId, Behind> behind;  // the nearest curve that a value comes from by arithmetic
  Rewriter::sweep(graph, [&](Rewriter& rewriter, const Node& node) -> std::optional<Traced> {
    const ValueId output = node.outputs.front();
    if (rewriter.dtype_of(output) != DType::kFloat32) return {};
    if (curve_of(node) != Curve::kNone) behind[output] = {rewriter.operand(node, 0), 0};
    if (!is_arithmetic(node)) return {};
    Behind nearest{kNoValue, kMostStepsBehind};
    for_each_input(node, [&](ValueId input) {
      const auto found = behind.find(input);
      if (found != behind.end() && found->second.steps < nearest.steps) nearest = found->second;
    });
    if (nearest.into_curve == kNoValue) return {};
    behind[output] = {nearest.into_curve, nearest.steps + 1};
    const std::optional<Traced> activation = activation_ending_in(rewriter, node, nearest.into_curve);
    // It may be a curve in its turn, as hardsigmoid is in hardswish.
    if (activation) behind[output] = {graph.nodes.back().first_input(), 0};
    return activation;
  });
}

}  // namespace ferrule::core
