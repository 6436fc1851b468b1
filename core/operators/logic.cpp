// Comparisons, logic and selection.
#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

Shape unify_promoted(Call& call, size_t first = 0) {
  const std::vector<Argument>& operands = call.arguments();
  return unify_operands(call, promoted_dtype(call.builder().graph(), {operands[first], operands[first + 1]}), first);
}

Results compare(Call& call) { return call.keep({DType::kBool, unify_promoted(call)}); }

template <Name Mirror>
Results compare_mirrored(Call& call) {
  unify_promoted(call);
  return call.keep_whole([&] { return call.tensor("other").call(Mirror.text, {call["self"]}); });
}

Results not_equal(Call& call) {
  unify_promoted(call);
  return call.keep_whole(
      [&] { return call.self().call("aten.eq.Tensor", {call["other"]}).call("aten.logical_not.default"); });
}

Results logical(Call& call) {
  return call.keep({DType::kBool, unify_operands(call, DType::kBool, 0, call.arguments().size())});
}

Results logical_xor(Call& call) {
  unify_operands(call, DType::kBool);
  return differs(call.self(), call["other"]);
}

/// Backends get integers.
Results bitwise_and(Call& call) {
  const DType dtype = operand_dtype(call);
  if (dtype == DType::kBool) return same_as<"aten.logical_and.default">(call);
  check(is_integer(dtype), "does not take {}", dtype);
  return call.keep({dtype, unify_operands(call, dtype)});
}

/// The sum has the bits that both operands share twice, and wraps.
template <Name Logical, int Surplus>
Results bitwise_from_sum(Call& call) {
  if (operand_dtype(call) == DType::kBool) return same_as<Logical>(call);
  unify_promoted(call);
  const Traced shared = call.self() & call.tensor("other");
  return call.self() + call["other"] - shared * Surplus;
}

Results bitwise_not(Call& call) {
  return call.self().dtype() == DType::kBool ? call.self().call("aten.logical_not.default") : -1 - call.self();
}

template <Traced (*Test)(Traced), bool OfIntegers = false>
Results float_test(Call& call) {
  const Traced self = call.self();
  return is_float(self.dtype()) ? Test(self) : full(call.builder(), self.shape(), OfIntegers, DType::kBool);
}

Traced is_highest(Traced x) { return equals(x, kInfinity); }
Traced is_lowest(Traced x) { return equals(x, -kInfinity); }
Traced is_either_infinity(Traced x) { return is_highest(abs(x)); }
Traced is_finite(Traced x) { return abs(x) < kInfinity; }

Results is_close(Call& call) {
  const DType dtype = as_float(operand_dtype(call));
  const Traced other = call.tensor("other");
  const Traced error = abs(call.self().to(dtype) - other.to(dtype));
  const Traced close =
      equals(call.self(), other) | (is_finite(error) & (error <= abs(other.to(dtype) * call["rtol"]) + call["atol"]));
  return call.get<bool>("equal_nan") ? close | (is_nan(call.self()) & is_nan(other)) : close;
}

Results choose(Call& call) {
  const Traced condition = call.tensor("condition").to(DType::kBool);
  call["condition"] = condition;
  const Shape shape = broadcast_shapes(condition.shape(), unify_promoted(call, 1));
  return call.keep({call.tensor("self").dtype(), shape});
}

Results masked_fill(Call& call) {
  const Traced value = call.builder().tensor_of(call["value"], call.self().dtype());
  return call.tensor("mask").call("aten.where.self", {value, call["self"]});
}

}  // namespace

std::vector<Row> logic_operators() {
  constexpr const char* kBinary = "Operand self, Operand other";
  constexpr const char* kWhere = "Tensor condition, Operand self, Operand other";
  return {
      {kPrimitive, "aten.eq.Tensor", kBinary, compare, kElementwise},
      {kPrimitive, "aten.ge.Tensor", kBinary, compare, kElementwise},
      {kPrimitive, "aten.gt.Tensor", kBinary, compare, kElementwise},
      {kComposite, "aten.le.Tensor", kBinary, compare_mirrored<"aten.ge.Tensor">, kElementwise},
      {kComposite, "aten.lt.Tensor", kBinary, compare_mirrored<"aten.gt.Tensor">, kElementwise},
      {kComposite, "aten.ne.Tensor", kBinary, not_equal, kElementwise},

      {kPrimitive, "aten.logical_and.default", kBinary, logical, kElementwise},
      {kPrimitive, "aten.logical_or.default", kBinary, logical, kElementwise},
      {kPrimitive, "aten.logical_not.default", "Tensor self", logical, kElementwise},

      {kPrimitive, "aten.where.self", kWhere, choose, kElementwise},
      {kSpelling, "aten.where.Scalar", kWhere, same_as<"aten.where.self">},
      {kSpelling, "aten.where.ScalarSelf", kWhere, same_as<"aten.where.self">},
      {kSpelling, "aten.where.ScalarOther", kWhere, same_as<"aten.where.self">},
      {kSpelling, "aten.masked_fill.Tensor", "Tensor self, Tensor mask, Operand value", masked_fill},
      {kSpelling, "aten.logical_xor.default", kBinary, logical_xor},
      {kPrimitive, "aten.bitwise_and.Tensor", kBinary, bitwise_and, kElementwise},
      {kSpelling, "aten.bitwise_or.Tensor", kBinary, bitwise_from_sum<"aten.logical_or.default", 1>},
      {kSpelling, "aten.bitwise_xor.Tensor", kBinary, bitwise_from_sum<"aten.logical_xor.default", 2>},
      {kSpelling, "aten.bitwise_not.default", "Tensor self", bitwise_not},
      {kSpelling, "aten.isnan.default", "Tensor self", float_test<is_nan>},
      {kSpelling, "aten.isinf.default", "Tensor self", float_test<is_either_infinity>},
      {kSpelling, "aten.isposinf.default", "Tensor self", float_test<is_highest>},
      {kSpelling, "aten.isneginf.default", "Tensor self", float_test<is_lowest>},
      {kSpelling, "aten.isfinite.default", "Tensor self", float_test<is_finite, true>},
      {kSpelling, "aten.isclose.default",
       "Tensor self, Tensor other, float rtol=1e-5, float atol=1e-8, bool equal_nan=False", is_close},
  };
}

}  // namespace ferrule::core
