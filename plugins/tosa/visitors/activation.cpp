// Functions of one element. Floats have operators for them, and quantized integers go through a table.
#include <algorithm>
#include <cmath>

#include <map>
#include <numbers>
#include <utility>

#include "requantize.hpp"

namespace ferrule::tosa {
namespace {

/// A missing bound of a float stays infinite, so that infinities pass as they do in PyTorch.
void visit_clamp(NodeWriter& tosa, const Node& node) {
  const Value self = node.value("self");
  Term x = tosa.take(self, self.order());
  auto [low, high] = clamp_bounds_of(node).value_or(std::pair(0.0, 0.0));
  if (node.is_quantized()) {
    const Quantization result = quantization_of(node.output());
    x = requantize(x, self, node.output());
    low = static_cast<double>(result.quantize(low));
    high = static_cast<double>(result.quantize(high));
  } else if (!is_float(x.type())) {
    const auto stored = [dtype = self.dtype()](double bound) {
      return std::clamp<double>(bound, lowest_of(dtype), highest_of(dtype)) - offset_of(dtype);
    };
    low = stored(low);
    high = stored(high);
  }
  // TOSA has no CLAMP of INT32.
  tosa.give(node.output(), self.order(),
            x.type() == Type::INT32 ? x.apply(Op::MAXIMUM, {x.number(low)}).apply(Op::MINIMUM, {x.number(high)})
                                    : x.clamp(low, high));
}

// ---- Floats ----

Term negate(Term x) { return x.apply(Op::NEGATE, {x.list(x.type(), {0}), x.list(x.type(), {0})}); }
Term square_root(Term x) { return x.apply(Op::RSQRT).apply(Op::RECIPROCAL); }

Term round_to_even(Term x) {
  const Term below = x.apply(Op::FLOOR);
  const Term rest = x - below;
  const Term half = below * 0.5;
  const Term is_odd_tie =
      rest.apply(Op::EQUAL, {x.number(0.5)}).apply(Op::LOGICAL_AND, {half.apply(Op::GREATER, {half.apply(Op::FLOOR)})});
  return rest.apply(Op::GREATER, {x.number(0.5)})
      .apply(Op::LOGICAL_OR, {is_odd_tie})
      .apply(Op::SELECT, {below + 1.0, below});
}

// Near zero, the plain formulas of these two would lose their digits.
Term exp_less_one(Term x) { return (x * 0.5).apply(Op::TANH) * (x.apply(Op::EXP) + 1.0); }

Term log_of_one_plus(Term x) {
  const Term series = x * (x * (x * (1.0 / 3) + -0.5) + 1.0);
  return x.number(0.01).apply(Op::GREATER, {x.apply(Op::ABS)}).apply(Op::SELECT, {series, (x + 1.0).apply(Op::LOG)});
}

template <Op Operator>
Term single(Term x) {
  return x.apply(Operator);
}

template <Term (*Formula)(Term)>
Term widened(Term x) {
  return in_float32(Formula, x);
}

// ---- Tables ----

/// TABLE has 513 entries for INT16 and interpolates between them. Where that would be more than one step off for any
/// input, each result is fetched instead.
Term look_up_int16(Term x, const std::vector<double>& results) {
  std::vector<double> entries;
  for (size_t place = 0; place < results.size(); place += 128) entries.push_back(results[place]);
  entries.push_back(std::clamp<double>(entries.back() + std::nearbyint((results.back() - entries.back()) * 128 / 127),
                                       INT16_MIN, INT16_MAX));
  bool is_close = true;
  for (size_t place = 0; place < results.size() && is_close; ++place) {
    const double slope = entries[place / 128 + 1] - entries[place / 128];
    const double found = std::floor(entries[place / 128] + slope * static_cast<double>(place % 128) / 128 + 0.5);
    is_close = std::abs(found - results[place]) <= 1 && std::abs(slope) <= INT16_MAX;
  }
  if (is_close) return rescale(x.apply(Op::TABLE, {x.list(Type::INT16, entries)}), {1.0 / 128}, 0, Type::INT16, 0);
  require(!x.builder().spec().has("u55"),
          "a TABLE of INT16 would be more than one step off here, and the Ethos-U55 has no GATHER");
  const Term places = x.reshape({1, element_count(x.shape())}).cast(Type::INT32) + 32768.0;
  return x.list(Type::INT16, results).gather(0, places);
}

/// `results` has the stored result for each stored input, from the lowest up.
void give_table(NodeWriter& tosa, const Node& node, const std::vector<double>& results) {
  const Value self = node.value("self");
  const Term x = tosa.take(self, self.order());
  require(x.type() == type_of(node.output().dtype()), "a TABLE keeps the width of its input");
  tosa.give(node.output(), self.order(),
            x.type() == Type::INT8 ? x.apply(Op::TABLE, {x.list(Type::INT8, results)}) : look_up_int16(x, results));
}

void visit_lookup(NodeWriter& tosa, const Node& node) {
  const Value table = node.value("table");
  require(table.is_constant(), "the table must be a constant");

  std::vector<double> results(static_cast<size_t>(table.element_count()));
  for (int64_t index = 0; index < table.element_count(); ++index)
    results[index] = load_as<double>(table.dtype(), table.constant<void>(), index) - offset_of(table.dtype());
  give_table(tosa, node, results);
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double hard_sigmoid(double x) { return std::clamp(x + 3, 0.0, 6.0) / 6; }

struct Function {
  Term (*on_floats)(Term);  ///< null if the host's decomposition serves
  double (*exact)(double x, const Node& node);
  bool has_jumps = false;  ///< or a pole, so that interpolating in a TABLE of INT16 will not do
};

double gelu(double x, const Node& node) {
  if (node.text("approximate") == "none") return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

double elu(double x, const Node& node) {
  return node.number("scale") * (x > 0 ? x : node.number("alpha") * std::expm1(x * node.number("input_scale")));
}

const std::map<std::string_view, Function>& functions() {
  using N = const Node&;
  static const std::map<std::string_view, Function> table{
      {"aten.abs.default", {single<Op::ABS>, [](double x, N) { return std::abs(x); }}},
      {"aten.neg.default", {negate, [](double x, N) { return -x; }}},
      {"aten.ceil.default", {single<Op::CEIL>, [](double x, N) { return std::ceil(x); }, true}},
      {"aten.floor.default", {single<Op::FLOOR>, [](double x, N) { return std::floor(x); }, true}},
      {"aten.round.default", {widened<round_to_even>, [](double x, N) { return std::nearbyint(x); }, true}},
      {"aten.trunc.default", {truncate, [](double x, N) { return std::trunc(x); }, true}},
      {"aten.cos.default", {single<Op::COS>, [](double x, N) { return std::cos(x); }}},
      {"aten.sin.default", {single<Op::SIN>, [](double x, N) { return std::sin(x); }}},
      {"aten.erf.default", {single<Op::ERF>, [](double x, N) { return std::erf(x); }}},
      {"aten.exp.default", {single<Op::EXP>, [](double x, N) { return std::exp(x); }}},
      {"aten.expm1.default", {widened<exp_less_one>, [](double x, N) { return std::expm1(x); }}},
      {"aten.log.default", {single<Op::LOG>, [](double x, N) { return std::log(x); }, true}},
      {"aten.log1p.default", {widened<log_of_one_plus>, [](double x, N) { return std::log1p(x); }}},
      {"aten.sqrt.default", {widened<square_root>, [](double x, N) { return std::sqrt(x); }, true}},
      {"aten.rsqrt.default", {single<Op::RSQRT>, [](double x, N) { return 1 / std::sqrt(x); }, true}},
      {"aten.reciprocal.default", {single<Op::RECIPROCAL>, [](double x, N) { return 1 / x; }, true}},
      {"aten.sigmoid.default", {single<Op::SIGMOID>, [](double x, N) { return sigmoid(x); }}},
      {"aten.tanh.default", {single<Op::TANH>, [](double x, N) { return std::tanh(x); }}},
      {"aten.silu.default", {nullptr, [](double x, N) { return x * sigmoid(x); }}},
      {"aten.hardsigmoid.default", {nullptr, [](double x, N) { return hard_sigmoid(x); }}},
      {"aten.hardswish.default", {nullptr, [](double x, N) { return x * hard_sigmoid(x); }}},
      {"aten.leaky_relu.default",
       {nullptr, [](double x, N node) { return x > 0 ? x : x * node.number("negative_slope"); }}},
      {"aten.gelu.default", {nullptr, gelu}},
      {"aten.elu.default", {nullptr, elu}},
  };
  return table;
}

void visit_function(NodeWriter& tosa, const Node& node) {
  const Function& function = functions().at(node.target());
  const Value self = node.value("self");
  if (!node.is_quantized())
    return tosa.give(node.output(), self.order(), function.on_floats(tosa.take(self, self.order())));
  const Quantization from = self.quantization();
  const Quantization to = node.output().quantization();
  std::vector<double> results;
  for (int64_t stored = lowest_of(self.dtype()); stored <= highest_of(self.dtype()); ++stored)
    results.push_back(static_cast<double>(to.quantize(function.exact(from.dequantize(stored), node)) -
                                          offset_of(node.output().dtype())));
  give_table(tosa, node, results);
}

}  // namespace

std::vector<Row> activation_visitors() {
  std::vector<Row> rows{
      {{"aten.clamp.default", "aten.relu.default"}, visit_clamp, Op::CLAMP, kTosaNumbers, true},
      {{"aten.hardtanh.default"}, visit_clamp, Op::CLAMP, kTosaFloats, true},
      {{"ferrule.lookup.default"}, visit_lookup, Op::TABLE, kNarrowIntegers, false, Op::GATHER},
  };
  for (const auto& [target, function] : functions()) {
    DTypeSet dtypes = function.on_floats != nullptr ? kTosaFloats : DTypeSet{};
    if (target == "aten.abs.default" || target == "aten.neg.default") dtypes = kWideNumbers;
    rows.push_back({{target}, visit_function, Op::TABLE, dtypes, true, function.has_jumps ? Op::GATHER : Op::TABLE});
  }
  return rows;
}

}  // namespace ferrule::tosa
