// Element-wise arithmetic and casts.
#include <algorithm>
#include <cmath>
#include <utility>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

Results cast(Call& call) {
  const Traced self = call.self();
  const DType dtype = call.get_or("dtype", self.dtype());
  return dtype == self.dtype() ? self : call.keep({dtype, self.shape()});
}

/// Backends get no bools, and a last dim that holds whole elements of both dtypes.
Results bit_cast(Call& call) {
  const Traced self = call.self();
  const DType dtype = call.get<DType>("dtype");
  if (dtype == self.dtype()) return self;
  if (self.dtype() == DType::kBool) return self.to(DType::kUInt8).call(call.op().name, {dtype});
  if (dtype == DType::kBool) return self.call(call.op().name, {DType::kUInt8}).to(dtype);
  Shape shape = self.shape();
  if (size_of(dtype) != size_of(self.dtype())) {
    const size_t bytes = self.size(-1) * size_of(self.dtype());
    check(bytes % size_of(dtype) == 0, "cannot view {} as {}", self.type().to_string(), dtype);
    shape.back() = static_cast<int64_t>(bytes / size_of(dtype));
  }
  return call.keep({dtype, shape});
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
  return call.keep_whole([&] { return sqrt(self.widened()).call("aten.reciprocal.default").to(self.dtype()); });
}

Results binary_in(Call& call, DType dtype) { return call.keep({dtype, unify_operands(call, dtype)}); }

/// On bools, the operator is the logical one named.
template <Name Logical>
Results binary(Call& call) {
  const DType dtype = operand_dtype(call);
  if (dtype == DType::kBool) return call.builder().call(Logical.text, {call.arguments()[0], call.arguments()[1]});
  return binary_in(call, dtype);
}

Results number_binary(Call& call) {
  check(operand_dtype(call) != DType::kBool, "does not take bool tensors");
  return binary_in(call, operand_dtype(call));
}

/// A sum or a difference. Backends always see an alpha of 1.
template <Results (*Rule)(Call&)>
Results with_alpha(Call& call) {
  const Argument alpha = std::exchange(call["alpha"], 1);
  if (number_of(alpha) == 1) return Rule(call);
  const DType dtype = operand_dtype(call);
  const auto wide = [&](const Argument& operand) { return call.builder().tensor_of(operand, dtype).widened(); };
  const Traced other = wide(call["other"]);
  const Traced term = other * wide(alpha);
  return wide(call["self"]).call(call.op().name, {term}).to(dtype);
}

/// A product or a quotient.
Results scale_in(Call& call, DType dtype) {
  if (factor_dtype(call, dtype) == dtype) return binary_in(call, dtype);
  const Traced self = call.builder().tensor_of(call["self"], dtype).widened();
  return self.call(call.op().name, {call.builder().tensor_of(call["other"], self.dtype())}).to(dtype);
}

Results times(Call& call) {
  const DType dtype = operand_dtype(call);
  return dtype == DType::kBool ? same_as<"aten.logical_and.default">(call) : scale_in(call, dtype);
}

Results true_quotient(Call& call) { return scale_in(call, as_float(operand_dtype(call))); }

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
      {kPrimitive, "aten._to_copy.default", "Tensor self, ScalarType? dtype=None", cast, kElementwise},
      {kPrimitive,
       "aten.view.dtype",
       "Tensor self, ScalarType dtype",
       bit_cast,
       {.aliasing = Aliasing::kAlways, .opset = 2}},
      {kSpelling, "aten.to.dtype", kTo, to, kAliasesIfUnchanged},
      {kSpelling, "aten.to.dtype_layout", kTo, to, kAliasesIfUnchanged},
      {kSpelling, "aten.to.device", kTo, to, kAliasesIfUnchanged},
      // Arm's quantizer writes its casts of indices this way.
      {kSpelling, "dim_order_ops._to_dim_order_copy.default",
       "Tensor self, ScalarType? dtype=None, int[]? dim_order=None", to},
      {kSpelling, "aten.type_as.default", "Tensor self, Tensor other", type_as, kAliasesIfUnchanged},

      {kPrimitive, "aten.abs.default", kUnary, number_unary, kElementwise},
      {kPrimitive, "aten.neg.default", kUnary, number_unary, kElementwise},
      {kPrimitive, "aten.ceil.default", kUnary, rounding, kElementwise},
      {kPrimitive, "aten.floor.default", kUnary, rounding, kElementwise},
      {kPrimitive, "aten.round.default", kUnary, rounding, kElementwise},
      {kPrimitive, "aten.trunc.default", kUnary, rounding, kElementwise},
      {kPrimitive, "aten.cos.default", kUnary, float_unary, kElementwise},
      {kPrimitive, "aten.sin.default", kUnary, float_unary, kElementwise},
      {kPrimitive, "aten.erf.default", kUnary, float_unary, kElementwise},
      {kPrimitive, "aten.exp.default", kUnary, float_unary, kElementwise},
      {kPrimitive, "aten.expm1.default", kUnary, float_unary, kElementwise},
      {kPrimitive, "aten.log.default", kUnary, float_unary, kElementwise},
      {kPrimitive, "aten.log1p.default", kUnary, float_unary, kElementwise},
      {kPrimitive, "aten.sigmoid.default", kUnary, float_unary, kElementwise},
      {kPrimitive, "aten.sqrt.default", kUnary, float_unary, kElementwise},
      {kPrimitive, "aten.tanh.default", kUnary, float_unary, kElementwise},
      {kComposite, "aten.reciprocal.default", kUnary, reciprocal, kElementwise},
      {kComposite, "aten.rsqrt.default", kUnary, rsqrt, kElementwise},
      {kSpelling, "aten.square.default", kUnary, square},

      {kPrimitive, "aten.add.Tensor", kScaled, with_alpha<binary<"aten.logical_or.default">>, kElementwise},
      {kPrimitive, "aten.sub.Tensor", kScaled, with_alpha<number_binary>, kElementwise},
      {kPrimitive, "aten.mul.Tensor", kBinary, times, kElementwise},
      {kPrimitive, "aten.div.Tensor", kBinary, true_quotient, kElementwise},
      {kPrimitive, "aten.maximum.default", kBinary, binary<"aten.logical_or.default">, kElementwise},
      {kPrimitive, "aten.minimum.default", kBinary, binary<"aten.logical_and.default">, kElementwise},
      {kPrimitive, "aten.pow.Tensor_Tensor", "Operand self, Operand exponent", number_binary, kElementwise},
      {kSpelling, "aten.rsub.Tensor", kScaled, subtract_from},
      {kSpelling, "aten.max.other", kBinary, same_as<"aten.maximum.default">},
      {kSpelling, "aten.min.other", kBinary, same_as<"aten.minimum.default">},
      {kSpelling, "aten.pow.Scalar", "Scalar self, Tensor exponent", same_as<"aten.pow.Tensor_Tensor">},
      {kSpelling, "aten.pow.Tensor_Scalar", "Tensor self, Scalar exponent", power_of_number},

      {kPrimitive, "aten.clamp.default", "Tensor self, Scalar? min=None, Scalar? max=None", clamp_by_numbers,
       kElementwise},
      {kSpelling, "aten.clamp_min.default", "Tensor self, Scalar min", same_as<"aten.clamp.default">},
      {kSpelling, "aten.clamp_max.default", "Tensor self, Scalar max", clamp_max},
      {kSpelling, "aten.clamp.Tensor", "Tensor self, Tensor? min=None, Tensor? max=None", clamp_by_tensors},
      {kSpelling, "aten.clamp_min.Tensor", "Tensor self, Tensor min", clamp_by_tensors},
      {kSpelling, "aten.clamp_max.Tensor", "Tensor self, Tensor max", clamp_by_tensors},
      {kPrimitive, "aten.atan2.default", kBinary, float_binary, kElementwise},
      {kSpelling, "aten.positive.default", kUnary, identity, kAliases},
      {kSpelling, "aten._conj.default", kUnary, identity, kAliases},
      {kSpelling, "aten.conj_physical.default", kUnary, identity, kAliases},
      {kSpelling, "aten.resolve_conj.default", kUnary, identity, kAliases},
      {kSpelling, "aten.resolve_neg.default", kUnary, identity, kAliases},
  };
}

}  // namespace ferrule::core
