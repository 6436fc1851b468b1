// Element-wise arithmetic and casts.
#include <algorithm>
#include <cmath>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

Results cast(Call& call) {
  const Traced self = call.self();
  const DType dtype = call.get_or("dtype", self.dtype());
  return dtype == self.dtype() ? self : call.keep({dtype, self.shape()});
}

Results to(Call& call) { return call.self().to(call.get_or("dtype", call.self().dtype())); }
Results type_as(Call& call) { return call.self().to(call.tensor("other").dtype()); }

Traced float_operand(Call& call) {
  call["self"] = call.self().to(as_float(call.self().dtype()));
  return call.self();
}

Results float_unary(Call& call) { return call.keep(float_operand(call).type()); }
Results number_unary(Call& call) { return call.keep(expect_number(call.self()).type()); }
Results rounding(Call& call) { return is_float(call.self().dtype()) ? call.keep(call.self().type()) : call.self(); }

Results reciprocal(Call& call) {
  const Traced self = float_operand(call);
  return call.keep_whole([&] { return call.builder().call("aten.div.Tensor", {1, self}); });
}

Results rsqrt(Call& call) {
  const Traced self = float_operand(call);
  return call.keep_whole([&] { return self.call("aten.sqrt.default").call("aten.reciprocal.default"); });
}

/// Whether the operand is a number or a 0-d tensor that a 16-bit float would not hold exactly.
bool loses_precision(const Graph& graph, const Argument& operand, DType dtype) {
  if (!is_float(dtype) || size_of(dtype) != 2) return false;
  if (const auto* id = std::get_if<ValueId>(&operand))
    return graph[*id].type.shape.empty() && graph[*id].type.dtype != dtype;
  const double number = number_of(operand);
  return dispatch(dtype, [&]<class T>(T) { return convert<double>(convert<T>(number)) != number; });
}

Results binary_in(Call& call, DType dtype) {
  const Graph& graph = call.builder().graph();
  std::vector<Argument>& operands = call.arguments();
  if (loses_precision(graph, operands[0], dtype) || loses_precision(graph, operands[1], dtype)) {
    unify_operands(call, DType::kFloat32);
    return call.builder().call(call.op().name, operands).to(dtype);
  }
  return call.keep({dtype, unify_operands(call, dtype)});
}

/// On bools, the operator is the logical one named.
template <Name Logical>
Results binary(Call& call) {
  const DType dtype = operand_dtype(call);
  if (dtype == DType::kBool) return call.builder().call(Logical.text, {call.arguments()[0], call.arguments()[1]});
  return binary_in(call, dtype);
}

/// Multiplies alpha in, so that backends always see 1.
void apply_alpha(Call& call) {
  if (call.number("alpha") != 1) {
    const DType dtype = operand_dtype(call);
    call["other"] = (call.builder().tensor_of(call["other"], dtype) * call["alpha"]).to(dtype);
  }
  call["alpha"] = 1;
}

Results add(Call& call) {
  apply_alpha(call);
  return binary<"aten.logical_or.default">(call);
}

Results number_binary(Call& call) {
  check(operand_dtype(call) != DType::kBool, "does not take bool tensors");
  return binary_in(call, operand_dtype(call));
}

Results subtract(Call& call) {
  apply_alpha(call);
  return number_binary(call);
}

Results subtract_from(Call& call) {
  return call.builder().call("aten.sub.Tensor", {call["other"], call["self"], call["alpha"]});
}

Results float_binary(Call& call) { return binary_in(call, as_float(operand_dtype(call))); }
Results square(Call& call) { return call.self().call("aten.pow.Tensor_Scalar", {2}); }

Results power_of_number(Call& call) {
  const Traced base = call.self().to(operand_dtype(call));
  const double exponent = call.number("exponent");
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == 0.5) return base.call("aten.sqrt.default");
  if (exponent == -0.5) return base.call("aten.rsqrt.default");
  return base.call("aten.pow.Tensor_Tensor", {call["exponent"]});
}

/// Backends get bounds of the tensor's own kind and within its range, never NaN, and with min <= max.
Results clamp_by_numbers(Call& call) {
  check(call.has("min") || call.has("max"), "needs at least one bound");
  const DType dtype = promoted_dtype(call.builder().graph(), {call["self"], call["min"], call["max"]});
  const Traced self = expect_number(call.self().to(dtype));
  call["self"] = self;
  for (const char* bound : {"min", "max"}) {
    if (!call.has(bound)) continue;
    const double number = call.number(bound);
    if (std::isnan(number)) return self * number;
    if (is_float(dtype)) {
      call[bound] = number;
      continue;
    }

    const int64_t integer =
        std::holds_alternative<bool>(call[bound]) ? static_cast<int64_t>(number) : call.get<int64_t>(bound);
    call[bound] = std::clamp(integer, lowest_of(dtype), highest_of(dtype));
  }
  if (call.has("min") && call.has("max") && call["min"] > call["max"]) call["min"] = call["max"];
  return call.keep(self.type());
}

Results clamp_max(Call& call) { return call.self().call("aten.clamp.default", {None{}, call["max"]}); }

Results clamp_by_tensors(Call& call) {
  Traced result = call.self();
  if (call.has("min")) result = result.call("aten.maximum.default", {call["min"]});
  if (call.has("max")) result = result.call("aten.minimum.default", {call["max"]});
  return result;
}

}  // namespace

std::vector<Row> arithmetic_operators() {
  constexpr const char* kUnary = "Tensor self";
  constexpr const char* kBinary = "Operand self, Operand other";
  constexpr const char* kScaled = "Operand self, Operand other, Scalar alpha=1";
  constexpr const char* kTo = "Tensor self, ScalarType? dtype=None, bool copy=False";
  return {
      {kPrimitive, "aten._to_copy.default", "Tensor self, ScalarType? dtype=None", cast},
      {kSpelling, "aten.to.dtype", kTo, to, kIfUnchanged},
      {kSpelling, "aten.to.dtype_layout", kTo, to, kIfUnchanged},
      {kSpelling, "aten.to.device", kTo, to, kIfUnchanged},
      // Arm's quantizer writes its casts of indices this way.
      {kSpelling, "dim_order_ops._to_dim_order_copy.default",
       "Tensor self, ScalarType? dtype=None, int[]? dim_order=None", to},
      {kSpelling, "aten.type_as.default", "Tensor self, Tensor other", type_as, kIfUnchanged},

      {kPrimitive, "aten.abs.default", kUnary, number_unary},
      {kPrimitive, "aten.neg.default", kUnary, number_unary},
      {kPrimitive, "aten.ceil.default", kUnary, rounding},
      {kPrimitive, "aten.floor.default", kUnary, rounding},
      {kPrimitive, "aten.round.default", kUnary, rounding},
      {kPrimitive, "aten.trunc.default", kUnary, rounding},
      {kPrimitive, "aten.cos.default", kUnary, float_unary},
      {kPrimitive, "aten.sin.default", kUnary, float_unary},
      {kPrimitive, "aten.erf.default", kUnary, float_unary},
      {kPrimitive, "aten.exp.default", kUnary, float_unary},
      {kPrimitive, "aten.expm1.default", kUnary, float_unary},
      {kPrimitive, "aten.log.default", kUnary, float_unary},
      {kPrimitive, "aten.log1p.default", kUnary, float_unary},
      {kPrimitive, "aten.sigmoid.default", kUnary, float_unary},
      {kPrimitive, "aten.sqrt.default", kUnary, float_unary},
      {kPrimitive, "aten.tanh.default", kUnary, float_unary},
      {kComposite, "aten.reciprocal.default", kUnary, reciprocal},
      {kComposite, "aten.rsqrt.default", kUnary, rsqrt},
      {kSpelling, "aten.square.default", kUnary, square},

      {kPrimitive, "aten.add.Tensor", kScaled, add},
      {kPrimitive, "aten.sub.Tensor", kScaled, subtract},
      {kPrimitive, "aten.mul.Tensor", kBinary, binary<"aten.logical_and.default">},
      {kPrimitive, "aten.div.Tensor", kBinary, float_binary},
      {kPrimitive, "aten.maximum.default", kBinary, binary<"aten.logical_or.default">},
      {kPrimitive, "aten.minimum.default", kBinary, binary<"aten.logical_and.default">},
      {kPrimitive, "aten.pow.Tensor_Tensor", "Operand self, Operand exponent", number_binary},
      {kSpelling, "aten.rsub.Tensor", kScaled, subtract_from},
      {kSpelling, "aten.max.other", kBinary, same_as<"aten.maximum.default">},
      {kSpelling, "aten.min.other", kBinary, same_as<"aten.minimum.default">},
      {kSpelling, "aten.pow.Scalar", "Scalar self, Tensor exponent", same_as<"aten.pow.Tensor_Tensor">},
      {kSpelling, "aten.pow.Tensor_Scalar", "Tensor self, Scalar exponent", power_of_number},

      {kPrimitive, "aten.clamp.default", "Tensor self, Scalar? min=None, Scalar? max=None", clamp_by_numbers},
      {kSpelling, "aten.clamp_min.default", "Tensor self, Scalar min", same_as<"aten.clamp.default">},
      {kSpelling, "aten.clamp_max.default", "Tensor self, Scalar max", clamp_max},
      {kSpelling, "aten.clamp.Tensor", "Tensor self, Tensor? min=None, Tensor? max=None", clamp_by_tensors},
      {kSpelling, "aten.clamp_min.Tensor", "Tensor self, Tensor min", clamp_by_tensors},
      {kSpelling, "aten.clamp_max.Tensor", "Tensor self, Tensor max", clamp_by_tensors},
      {kPrimitive, "aten.atan2.default", kBinary, float_binary},
      {kSpelling, "aten.positive.default", kUnary, identity, kAlways},
      {kSpelling, "aten._conj.default", kUnary, identity, kAlways},
      {kSpelling, "aten.conj_physical.default", kUnary, identity, kAlways},
      {kSpelling, "aten.resolve_conj.default", kUnary, identity, kAlways},
      {kSpelling, "aten.resolve_neg.default", kUnary, identity, kAlways},
  };
}

}  // namespace ferrule::core
