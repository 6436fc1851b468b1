// Element-wise arithmetic on two operands, casts, and the steps between floats and quantized integers.
#include <cmath>
#include <limits>

#include "requantize.hpp"

namespace ferrule::tosa {
namespace {

struct Operands {
  Operands(NodeWriter& tosa, const Node& node)
      : self(node.value("self")),
        other(node.arguments()[1]->value),
        order(elementwise_order(node)),
        left(tosa.take_broadcast(self, order)),
        right(tosa.take_broadcast(other, order)) {}

  Value self;
  Value other;
  DimOrder order;
  Term left;
  Term right;
};

/// For the operators that commute with a change of scale.
template <Op Operator>
void visit_linear(NodeWriter& tosa, const Node& node) {
  const auto [self, other, order, left, right] = Operands(tosa, node);
  if (!node.is_quantized()) return tosa.give(node.output(), order, left.apply(Operator, {right}));
  const double scale = common_scale(self, other);
  const Term first = widen(left, self, self.quantization().scale() / scale);
  const Term result = first.apply(Operator, {widen(right, other, other.quantization().scale() / scale)});
  tosa.give(node.output(), order, quantize_as(node.output(), result, {scale}, kElementwiseReach));
}

void visit_multiply(NodeWriter& tosa, const Node& node) {
  const auto [self, other, order, left, right] = Operands(tosa, node);
  if (!node.is_quantized()) return tosa.give(node.output(), order, left * right);
  const Term first = widen(left, self);
  const double scale = self.quantization().scale() * other.quantization().scale();
  const double reach = reach_of(self) * reach_of(other);
  tosa.give(node.output(), order, quantize_as(node.output(), first * widen(right, other), {scale}, reach));
}

/// An integer node: each channel is multiplied and shifted in INT32, in steps of its own.
void visit_batch_norm(NodeWriter& tosa, const Node& node) {
  const Value input = node.value("input");
  const auto parameter = [&](const char* name, int64_t channel, double fallback) -> double {
    return node.has(name) ? node.value(name).constant<float>()[channel] : fallback;
  };
  const auto reach = static_cast<double>(highest_of(input.dtype()) - lowest_of(input.dtype()));
  std::vector<double> factors;
  std::vector<double> shifts;
  std::vector<double> steps;
  for (int64_t channel = 0; channel < input.size(1); ++channel) {
    const double gain =
        parameter("weight", channel, 1) / std::sqrt(parameter("running_var", channel, 1) + node.number("eps"));
    const double slope = gain * input.quantization().scale();
    const double shift = parameter("bias", channel, 0) - gain * parameter("running_mean", channel, 0);
    require(std::isfinite(slope + shift), "its parameters are not finite");
    // The step divides the slope, so that only the shift is rounded.
    const double finest = (std::abs(slope) * reach + std::abs(shift) + node.output().quantization().scale()) / 0x1p29;
    factors.push_back(std::trunc(slope / finest));
    steps.push_back(factors.back() == 0 ? finest : slope / factors.back());
    shifts.push_back(std::nearbyint(shift / steps.back()));
  }
  const DimOrder order = channels_last_order(input.rank());
  const Term x = widen(tosa.take(input, order), input);
  Ints shape(input.rank(), 1);
  shape.back() = input.size(1);
  const Term scaled = x * x.constant(Type::INT32, shape, factors);
  tosa.give(node.output(), order,
            quantize_as(node.output(), scaled + x.constant(Type::INT32, shape, shifts), steps, kElementwiseReach));
}

void visit_divide(NodeWriter& tosa, const Node& node) {
  const Operands operands(tosa, node);
  const auto divide = [](Term x, Term y) { return x * y.apply(Op::RECIPROCAL); };
  tosa.give(node.output(), operands.order, in_float32(divide, operands.left, operands.right));
}

/// POW is defined only for finite operands and a base that is not negative.
Term power(Term base, Term exponent) {
  const auto equal = [](Term x, Term y) { return x.apply(Op::EQUAL, {y}); };
  const auto both = [](Term x, Term y) { return x.apply(Op::LOGICAL_AND, {y}); };
  const auto is_whole = [&](Term x) { return equal(x.apply(Op::FLOOR), x); };
  const auto is_negative = [](Term x) { return x.number(0).apply(Op::GREATER, {x}); };
  const Term size = base.apply(Op::ABS);
  const Term is_one = equal(size, size.number(1)).apply(Op::LOGICAL_OR, {equal(exponent, exponent.number(0))});
  const Term general = (exponent * size.apply(Op::LOG)).apply(Op::EXP);
  const Term magnitude = is_one.apply(Op::SELECT, {general.number(1), general});

  const Term is_odd = both(is_whole(exponent), is_whole(exponent * 0.5).apply(Op::LOGICAL_NOT));
  // The reciprocal finds the sign of a zero.
  const Term has_sign = is_negative(base).apply(Op::LOGICAL_OR, {is_negative(base.apply(Op::RECIPROCAL))});
  const Term result = both(has_sign, is_odd).apply(Op::SELECT, {magnitude * -1.0, magnitude});
  const Term is_finite_negative =
      both(is_negative(base), base.apply(Op::GREATER, {base.number(-std::numeric_limits<double>::infinity())}));
  const Term is_complex = both(is_finite_negative, is_whole(exponent).apply(Op::LOGICAL_NOT));
  return is_complex.apply(Op::SELECT, {result.number(std::numeric_limits<double>::quiet_NaN()), result});
}

void visit_power(NodeWriter& tosa, const Node& node) {
  const Operands operands(tosa, node);
  tosa.give(node.output(), operands.order, in_float32(power, operands.left, operands.right));
}

Term cast(Term x, Type type) {
  if (x.type() == type) return x;
  if (x.type() == Type::BOOL && is_float(type)) {
    const Term one = x.constant(type, Ints(x.shape().size(), 1), {1});
    return x.apply(Op::SELECT, {one, one.number(0)});
  }
  if (!is_float(x.type())) return x.cast(type);
  if (type == Type::BOOL) return x.apply(Op::EQUAL, {x.number(0)}).apply(Op::LOGICAL_NOT);
  if (is_float(type)) return x.cast(Type::FP32).cast(type);
  // CAST rounds to the nearest integer, where PyTorch truncates.
  return truncate(x).cast(type);
}

void visit_cast(NodeWriter& tosa, const Node& node) {
  const Value self = node.value("self");
  const Value result = node.output();
  const Type type = type_of(result.dtype());
  Term x = tosa.take(self, self.order());
  if (self.dtype() == DType::kUInt8) x = x.cast(Type::INT32) + 128.0;
  if (result.dtype() == DType::kUInt8) x = cast(x, Type::INT32) + -128.0;
  tosa.give(result, self.order(), cast(x, type));
}

void visit_quantize(NodeWriter& tosa, const Node& node) {
  const auto [real, stored, quantization] = quantize_node_of(node);
  const Term steps = (tosa.take(real, real.order()) * (1 / quantization.scale()))
                         .clamp(static_cast<double>(quantization.minimum - quantization.zero_point()),
                                static_cast<double>(quantization.maximum - quantization.zero_point()));
  const auto zero_point = static_cast<double>(quantization.zero_point() - offset_of(stored.dtype()));
  const Term whole = steps.cast(Type::INT32) + zero_point;
  // The FP profile has no cast between integers.
  const Term narrow = tosa.builder().spec().has("INT") ? whole : whole.cast(Type::FP32);
  tosa.give(stored, real.order(), narrow.cast(type_of(stored.dtype())));
}

}  // namespace

std::vector<Row> arithmetic_visitors() {
  return {
      {{"aten.add.Tensor"}, visit_linear<Op::ADD>, Op::ADD, kWideNumbers, true},
      {{"aten.sub.Tensor"}, visit_linear<Op::SUB>, Op::SUB, kWideNumbers, true},
      {{"aten.maximum.default"}, visit_linear<Op::MAXIMUM>, Op::MAXIMUM, kWideNumbers, true},
      {{"aten.minimum.default"}, visit_linear<Op::MINIMUM>, Op::MINIMUM, kWideNumbers, true},
      {{"aten.mul.Tensor"}, visit_multiply, Op::MUL, kWideNumbers, true},
      {{"aten.batch_norm.default"}, visit_batch_norm, Op::MUL, {}, true},
      {{"aten.div.Tensor"}, visit_divide, Op::RECIPROCAL, kTosaFloats},
      {{"aten.pow.Tensor_Tensor"}, visit_power, Op::EXP, kTosaFloats},
      {{"aten._to_copy.default"}, visit_cast, Op::CAST, kTosaDTypes},
      {{plugin::kQuantize}, visit_quantize, Op::CAST, {DType::kFloat32}},
  };
}

}  // namespace ferrule::tosa
