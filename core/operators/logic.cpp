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

template <Name Logical>
Results bitwise(Call& call) {
  const DType dtype = promoted_dtype(call.builder().graph(), {call.arguments().front(), call.arguments().back()});
  check(dtype == DType::kBool, "is supported on bool tensors only, not {}", dtype);
  return same_as<Logical>(call);
}

Results where(Call& call) {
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
      {kPrimitive, "aten.eq.Tensor", kBinary, compare},
      {kPrimitive, "aten.ge.Tensor", kBinary, compare},
      {kPrimitive, "aten.gt.Tensor", kBinary, compare},
      {kComposite, "aten.le.Tensor", kBinary, compare_mirrored<"aten.ge.Tensor">},
      {kComposite, "aten.lt.Tensor", kBinary, compare_mirrored<"aten.gt.Tensor">},
      {kComposite, "aten.ne.Tensor", kBinary, not_equal},
      {kSpelling, "aten.eq.Scalar", kBinary, same_as<"aten.eq.Tensor">},
      {kSpelling, "aten.ge.Scalar", kBinary, same_as<"aten.ge.Tensor">},
      {kSpelling, "aten.gt.Scalar", kBinary, same_as<"aten.gt.Tensor">},
      {kSpelling, "aten.le.Scalar", kBinary, same_as<"aten.le.Tensor">},
      {kSpelling, "aten.lt.Scalar", kBinary, same_as<"aten.lt.Tensor">},
      {kSpelling, "aten.ne.Scalar", kBinary, same_as<"aten.ne.Tensor">},

      {kPrimitive, "aten.logical_and.default", kBinary, logical},
      {kPrimitive, "aten.logical_or.default", kBinary, logical},
      {kPrimitive, "aten.logical_not.default", "Tensor self", logical},
      {kSpelling, "aten.bitwise_and.Tensor", kBinary, bitwise<"aten.logical_and.default">},
      {kSpelling, "aten.bitwise_or.Tensor", kBinary, bitwise<"aten.logical_or.default">},
      {kSpelling, "aten.bitwise_not.default", "Tensor self", bitwise<"aten.logical_not.default">},
      {kSpelling, "aten.__and__.Tensor", kBinary, bitwise<"aten.logical_and.default">},
      {kSpelling, "aten.__or__.Tensor", kBinary, bitwise<"aten.logical_or.default">},

      {kPrimitive, "aten.where.self", kWhere, where},
      {kSpelling, "aten.where.Scalar", kWhere, same_as<"aten.where.self">},
      {kSpelling, "aten.where.ScalarSelf", kWhere, same_as<"aten.where.self">},
      {kSpelling, "aten.where.ScalarOther", kWhere, same_as<"aten.where.self">},
      {kSpelling, "aten.masked_fill.Scalar", "Tensor self, Tensor mask, Scalar value", masked_fill},
      {kSpelling, "aten.masked_fill.Tensor", "Tensor self, Tensor mask, Tensor value", masked_fill},
  };
}

}  // namespace ferrule::core
