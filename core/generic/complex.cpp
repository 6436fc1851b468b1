#include "core/generic/complex.hpp"

#include <algorithm>
#include <array>

#include "core/data/check.hpp"
#include "core/graph/operator.hpp"
#include "core/operators/notation.hpp"

namespace ferrule::core {
namespace {

/// The operators that do to a complex tensor what they do to each part.
constexpr std::array kLinearOperators{
    "_to_copy", "_unsafe_view", "add",          "alias", "cat",       "chunk",        "clone",      "contiguous",
    "detach",   "expand",       "flatten",      "flip",  "index",     "index_select", "mean",       "neg",
    "permute",  "reshape",      "resolve_conj", "roll",  "select",    "slice",        "split",      "split_with_sizes",
    "squeeze",  "stack",        "sub",          "sum",   "to",        "transpose",    "unbind",     "unsqueeze",
    "view",     "narrow",       "repeat",       "t",     "unflatten", "zeros",        "zeros_like", "new_zeros"};

/// The call on one part of each complex tensor. Indices stay, and a real number has no imaginary part.
Node on_part(Builder& builder, Node call, const std::vector<bool>& is_complex, int64_t part) {
  size_t next = 0;
  for_each_input(call, [&](ValueId& input) {
    if (input == kNoValue) return;
    if (is_complex.at(next++)) {
      input = select(builder[input], -1, part);
    } else if (part == 1 && !call.op->has_parameter("index") && !call.op->has_parameter("indices")) {
      input = builder[input].call("aten.zeros_like.default");
    }
  });
  if (part == 1 && call.op->has_parameter("other") && !std::holds_alternative<ValueId>(call.argument("other")))
    call.arguments[call.op->position_of("other")] = 0;
  return call;
}

}  // namespace

ValueIds call_on_complex(Builder& builder, const Node& call, const std::vector<bool>& is_complex) {
  const std::string& target = call.op->name;
  const std::string name = target.substr(target.find('.') + 1, target.rfind('.') - target.find('.') - 1);
  const Node reals = on_part(builder, call, is_complex, 0);
  const Node imaginaries = on_part(builder, call, is_complex, 1);
  const auto pair = [&](ValueId real, ValueId imaginary) -> ValueId {
    return builder.call("aten.complex.default", {real, imaginary});
  };
  if (std::ranges::count(kLinearOperators, name) > 0) {
    ValueIds results = builder.call(*call.op, reals.arguments);
    std::ranges::transform(results, builder.call(*call.op, imaginaries.arguments), results.begin(), pair);
    return results;
  }
  constexpr std::array kFormulas{"abs", "angle", "conj", "_conj", "conj_physical", "exp",
                                 "mul", "div",   "mm",   "bmm",   "matmul"};
  check(std::ranges::count(kFormulas, name) > 0 && call.arguments.size() <= 2 &&
            std::holds_alternative<ValueId>(call.arguments[0]),
        "is not supported on complex tensors");
  const Traced a = builder[std::get<ValueId>(reals.arguments[0])];
  const Traced b = builder[std::get<ValueId>(imaginaries.arguments[0])];
  if (name == "abs") return {a.call("aten.hypot.default", {b})};
  if (name == "angle") return {b.call("aten.atan2.default", {a})};
  if (name == "exp") return {pair(exp(a) * cos(b), where(equals(b, 0), b, exp(a) * sin(b)))};
  if (call.arguments.size() == 1) return {pair(a, -b)};
  const Traced c = builder.tensor_of(reals.arguments[1], a.dtype());
  const Traced d = builder.tensor_of(imaginaries.arguments[1], a.dtype());
  const auto times = [&](Traced left, Traced right) { return left.call(target, {right}); };
  if (name != "div") return {pair(times(a, c) - times(b, d), times(a, d) + times(b, c))};
  // The divisor is scaled first, because its square may overflow or underflow.
  const Traced scale = maximum(abs(c), abs(d));
  const Traced x = c / scale;
  const Traced y = d / scale;
  const Traced norm = c * x + d * y;
  return {pair((a * x + b * y) / norm, (b * x - a * y) / norm)};
}

}  // namespace ferrule::core
