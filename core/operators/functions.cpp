// Element-wise functions that are formulas over the arithmetic primitives.
#include <cmath>
#include <numbers>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

/// Of a float tensor, worked out in at least float32.
template <Traced (*Formula)(Traced)>
Results unary(Call& call) {
  const DType dtype = as_float(call.self().dtype());
  return Formula(call.self().to(dtype).widened()).to(dtype);
}

template <Traced (*Formula)(Traced, Traced)>
Results binary(Call& call) {
  const DType dtype = as_float(operand_dtype(call));
  const auto operand = [&](size_t position) {
    return call.builder().tensor_of(call.arguments()[position], dtype).widened();
  };
  const Traced left = operand(0);
  return Formula(left, operand(1)).to(dtype);
}

Traced atan2(Traced y, const Argument& x) { return y.call("aten.atan2.default", {x}); }
Traced other_leg(Traced x) { return sqrt((1 - x) * (x + 1)); }
Traced asin(Traced x) { return atan2(x, other_leg(x)); }
Traced acos(Traced x) { return atan2(other_leg(x), x); }
Traced atan(Traced x) { return atan2(x, 1); }
Traced tan(Traced x) { return sin(x) / cos(x); }
Traced sinc(Traced x) { return where(equals(x, 0), 1, sin(x * pi) / (x * pi)); }

// From the half angle, which overflows no sooner than the result.
Traced sinh(Traced x) { return (expm1(x * 0.5) - expm1(x * -0.5)) * 0.5 * (exp(x * 0.5) + exp(x * -0.5)); }
Traced cosh(Traced x) {
  const Traced root = exp(abs(x) * 0.5);
  return root * 0.5 * root + exp(-abs(x)) * 0.5;
}

/// Past this, the 1 under the root of an inverse hyperbolic function is lost, and the square may overflow.
constexpr double kLarge = 1e9;

Traced asinh(Traced x) {
  const Traced size = abs(x);
  const Traced result = where(size > kLarge, log(size) + ln2, log1p(size + x * x / (sqrt(x * x + 1) + 1)));
  return where(x < 0, -result, result);
}
Traced acosh(Traced x) { return where(x > kLarge, log(x) + ln2, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))); }
Traced atanh(Traced x) { return (log1p(x) - log1p(-x)) * 0.5; }

/// A power of the base gives a whole number, as models take the floor of these. Rounding from float64 sees to that
/// for narrower floats.
template <int Base>
Traced logarithm(Traced x) {
  const Traced result = log(x.to(DType::kFloat64)) / std::log(Base);
  if (x.dtype() != DType::kFloat64) return result;
  const Traced whole = result.call("aten.round.default");
  return where(equals(x.builder().call("aten.pow.Tensor_Tensor", {Base, whole}), x), whole, result);
}

template <int Base>
Results whole_logarithm(Call& call) {
  call["self"] = call.self().to(as_float(call.self().dtype()));
  return call.keep_whole([&] { return logarithm<Base>(call.self().widened()).to(call.self().dtype()); });
}

Traced exp2(Traced x) { return x.builder().call("aten.pow.Tensor_Tensor", {2, x}); }

/// 1 - erf(x) cancels as x grows, so the tail comes from the even part of Laplace's continued fraction.
Traced erfc(Traced x) {
  constexpr double kUnderflows = 28;
  const bool is_double = x.dtype() == DType::kFloat64;
  const double start = is_double ? 2 : 1.5;
  const int depth = is_double ? 26 : 8;
  const Traced far = clamp(x, start, kUnderflows);
  const Traced square = far * far;
  Traced denominator = square + (2 * depth + 0.5);
  for (int level = depth; level > 0; --level) {
    const Traced rest = level * (level - 0.5) / denominator;
    denominator = square + (2 * level - 1.5) - rest;
  }
  const Traced tail = far * std::numbers::inv_sqrtpi / denominator;
  const Traced decayed = tail * exp(-square);
  return where(x > start, decayed, 1 - x.call("aten.erf.default"));
}

Traced normal_distribution(Traced x) { return ((x / std::numbers::sqrt2).call("aten.erf.default") + 1) * 0.5; }
Traced entropy(Traced x) { return where(x < 0, -kInfinity, where(equals(x, 0), 0, -x * log(x))); }
Traced radians(Traced x) { return x * (pi / 180); }
Traced degrees(Traced x) { return x * (180 / pi); }
Traced fraction(Traced x) { return x - x.call("aten.trunc.default"); }
Traced angle(Traced x) { return where(x < 0, pi, where(is_nan(x), x, 0)); }

Traced has_sign_bit(Traced x) { return (x < 0) | (equals(x, 0) & (1 / x < 0)); }
Traced copy_sign(Traced x, Traced sign) { return where(has_sign_bit(sign), -abs(x), abs(x)); }

Traced hypot(Traced x, Traced y) {
  const Traced longer = maximum(abs(x), abs(y));
  const Traced ratio = where(equals(longer, 0), 0, minimum(abs(x), abs(y)) / longer);
  return where(is_infinite(x) | is_infinite(y), kInfinity, longer * sqrt(ratio * ratio + 1));
}

Traced log_add_exp(Traced x, Traced y) {
  return where(is_infinite(x) & equals(x, y), x, maximum(x, y) + log1p(exp(-abs(x - y))));
}
Traced log_add_exp2(Traced x, Traced y) {
  return where(is_infinite(x) & equals(x, y), x, maximum(x, y) + log1p(exp2(-abs(x - y))) / ln2);
}

template <Traced (*Logarithm)(Traced)>
Traced times_logarithm(Traced x, Traced y) {
  return where(equals(x, 0) & ~is_nan(y), 0, x * Logarithm(y));
}

/// A whole exponent is applied in two halves, as its power of two may overflow where the result does not.
Results times_power_of_two(Call& call) {
  const DType dtype = as_float(operand_dtype(call));
  const Traced x = call.builder().tensor_of(call["self"], dtype).widened();
  const Traced exponent = call.builder().tensor_of(call["other"], x.dtype());
  if (is_float(promoted_dtype(call.builder().graph(), {call["other"]}))) return (x * exp2(exponent)).to(dtype);
  const double limit = x.dtype() == DType::kFloat64 ? 2 * 1023 : 2 * 127;
  const Traced bounded = clamp(exponent, None{}, limit);
  const Traced half = floor(bounded * 0.5);
  const Traced halfway = x * exp2(half);
  return (halfway * exp2(bounded - half)).to(dtype);
}

Results logit(Call& call) {
  const DType dtype = as_float(call.self().dtype());
  Traced x = call.self().to(dtype).widened();
  if (call.has("eps")) x = where(x < call["eps"], call["eps"], clamp(x, None{}, 1 - call.number("eps")));
  return log(x / (1 - x)).to(dtype);
}

Results sign(Call& call) {
  const Traced x = call.self();
  return x.dtype() == DType::kBool ? x : (x > 0).to(x.dtype()) - (x < 0).to(x.dtype());
}

Results sign_bit(Call& call) { return has_sign_bit(call.self()); }

Results heaviside(Call& call) {
  return where(equals(call.self(), 0), call["values"], (call.self() > 0).to(call.self().dtype()));
}

template <Name Extreme>
Results passing_over_nan(Call& call) {
  const Traced other = call.tensor("other");
  const DType dtype = operand_dtype(call);
  const Traced extreme = call.self().call(Extreme.text, {other});
  return where(is_nan(call.self()), other.to(dtype), where(is_nan(other), call.self().to(dtype), extreme));
}

double largest_of(DType dtype) {
  if (dtype == DType::kFloat16) return 0x1.ffcp15;
  if (dtype == DType::kBFloat16) return 0x1.fep127;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

Results nan_to_number(Call& call) {
  const Traced x = call.self();
  if (!is_float(x.dtype())) return x;
  const Traced capped = where(equals(x, kInfinity), call.get_or("posinf", largest_of(x.dtype())),
                              where(equals(x, -kInfinity), call.get_or("neginf", -largest_of(x.dtype())), x));
  return where(is_nan(x), call.get_or("nan", 0.0), capped);
}

Results round_to_decimals(Call& call) {
  const Traced x = expect_float(call.self()).widened();
  const double scale = std::pow(10.0, std::abs(call.number("decimals")));
  const bool is_coarse = call.number("decimals") < 0;
  const Traced rounded = (is_coarse ? x / scale : x * scale).call("aten.round.default");
  return (is_coarse ? rounded * scale : rounded / scale).to(call.self().dtype());
}

/// Starts from the nearer end, so that a weight of 0 or 1 gives that end exactly.
Results interpolate(Call& call) {
  const DType dtype = as_float(operand_dtype(call));
  const Traced start = call.self().to(dtype).widened();
  const Traced end = call.tensor("end").to(dtype).widened();
  const Traced span = end - start;
  if (!std::holds_alternative<ValueId>(call["weight"])) {
    const double weight = call.number("weight");
    return (std::abs(weight) < 0.5 ? start + span * weight : end + span * (weight - 1)).to(dtype);
  }
  const Traced weight = call.tensor("weight").to(start.dtype());
  const Traced is_early = abs(weight) < 0.5;
  const Traced step = span * where(is_early, weight, weight - 1);
  return (where(is_early, start, end) + step).to(dtype);
}

/// The value multiplies first, as in PyTorch, which keeps a large product or quotient in range.
template <Name Combine>
Results add_combined(Call& call) {
  const DType dtype = promoted_dtype(call.builder().graph(), {call["self"], call["tensor1"], call["tensor2"]});
  const auto wide = [&](const char* name) { return call.tensor(name).to(dtype).widened(); };
  Traced term = wide("tensor1");
  if (call.number("value") != 1) term = term * call.builder().tensor_of(call["value"], term.dtype());
  term = term.call(Combine.text, {wide("tensor2")});
  return (wide("self") + term).to(dtype);
}

Results power_in_float64(Call& call) {
  unify_operands(call, DType::kFloat64);
  return same_as<"aten.pow.Tensor_Tensor">(call);
}

}  // namespace

std::vector<Row> function_operators() {
  constexpr const char* kUnary = "Tensor self";
  constexpr const char* kBinary = "Operand self, Operand other";
  constexpr const char* kCombined = "Tensor self, Tensor tensor1, Tensor tensor2, Scalar value=1";
  return {
      {kSpelling, "aten.asin.default", kUnary, unary<asin>},
      {kSpelling, "aten.acos.default", kUnary, unary<acos>},
      {kSpelling, "aten.atan.default", kUnary, unary<atan>},
      {kSpelling, "aten.tan.default", kUnary, unary<tan>},
      {kSpelling, "aten.sinc.default", kUnary, unary<sinc>},
      {kSpelling, "aten.sinh.default", kUnary, unary<sinh>},
      {kSpelling, "aten.cosh.default", kUnary, unary<cosh>},
      {kSpelling, "aten.asinh.default", kUnary, unary<asinh>},
      {kSpelling, "aten.acosh.default", kUnary, unary<acosh>},
      {kSpelling, "aten.atanh.default", kUnary, unary<atanh>},
      {kComposite, "aten.log2.default", kUnary, whole_logarithm<2>, {.is_elementwise = true, .opset = 2}},
      {kComposite, "aten.log10.default", kUnary, whole_logarithm<10>, {.is_elementwise = true, .opset = 2}},
      {kSpelling, "aten.exp2.default", kUnary, unary<exp2>},
      {kSpelling, "aten.erfc.default", kUnary, unary<erfc>},
      {kSpelling, "aten.special_ndtr.default", kUnary, unary<normal_distribution>},
      {kSpelling, "aten.special_entr.default", kUnary, unary<entropy>},
      {kSpelling, "aten.deg2rad.default", kUnary, unary<radians>},
      {kSpelling, "aten.rad2deg.default", kUnary, unary<degrees>},
      {kSpelling, "aten.frac.default", kUnary, unary<fraction>},
      {kSpelling, "aten.angle.default", kUnary, unary<angle>},
      {kSpelling, "aten.copysign.Tensor", kBinary, binary<copy_sign>},
      {kSpelling, "aten.ldexp.Tensor", kBinary, times_power_of_two},
      {kSpelling, "aten.hypot.default", kBinary, binary<hypot>},
      {kSpelling, "aten.logaddexp.default", kBinary, binary<log_add_exp>},
      {kSpelling, "aten.logaddexp2.default", kBinary, binary<log_add_exp2>},
      {kSpelling, "aten.xlogy.Tensor", kBinary, binary<times_logarithm<log>>},
      {kSpelling, "aten.special_xlog1py.default", kBinary, binary<times_logarithm<log1p>>},
      {kSpelling, "aten.logit.default", "Tensor self, float? eps=None", logit},
      {kSpelling, "aten.sign.default", kUnary, sign},
      {kSpelling, "aten.signbit.default", kUnary, sign_bit},
      {kSpelling, "aten.heaviside.default", "Tensor self, Tensor values", heaviside},
      {kSpelling, "aten.fmax.default", "Tensor self, Tensor other", passing_over_nan<"aten.maximum.default">},
      {kSpelling, "aten.fmin.default", "Tensor self, Tensor other", passing_over_nan<"aten.minimum.default">},
      {kSpelling, "aten.nan_to_num.default", "Tensor self, float? nan=None, float? posinf=None, float? neginf=None",
       nan_to_number},
      {kSpelling, "aten.round.decimals", "Tensor self, int decimals", round_to_decimals},
      {kSpelling, "aten.lerp.Tensor", "Tensor self, Tensor end, Operand weight", interpolate},
      {kSpelling, "aten.addcmul.default", kCombined, add_combined<"aten.mul.Tensor">},
      {kSpelling, "aten.addcdiv.default", kCombined, add_combined<"aten.div.Tensor">},
      {kSpelling, "aten.float_power.Tensor_Tensor", "Operand self, Operand exponent", power_in_float64},
  };
}

}  // namespace ferrule::core
