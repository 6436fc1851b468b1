// Comparisons, logic and selection.
#include "requantize.hpp"

namespace ferrule::tosa {
namespace {

void visit_comparison(NodeWriter& tosa, const Node& node) {
  const std::string_view target = node.target();
  const bool is_mirrored = target == "aten.lt.Tensor" || target == "aten.le.Tensor";
  const Value left = node.value(is_mirrored ? "other" : "self");
  const Value right = node.value(is_mirrored ? "self" : "other");
  const DimOrder order = elementwise_order(node);
  // At different scales, rounding could make equal numbers differ.
  require(!node.is_quantized() || left.quantization().scale() == right.quantization().scale(),
          "it compares only at one scale");
  const auto take = [&](Value value) {
    const Term term = tosa.take_broadcast(value, order);
    if (node.is_quantized()) return widen(term, value);
    return is_float(term.type()) ? term : term.cast(Type::INT32);
  };
  Op op = target == "aten.gt.Tensor" || target == "aten.lt.Tensor" ? Op::GREATER : Op::GREATER_EQUAL;
  if (target == "aten.eq.Tensor" || target == "aten.ne.Tensor") op = Op::EQUAL;
  const Term first = take(left);
  const Term result = first.apply(op, {take(right)});
  tosa.give(node.output(), order, target == "aten.ne.Tensor" ? result.apply(Op::LOGICAL_NOT) : result);
}

template <Op Operator>
void visit_logical(NodeWriter& tosa, const Node& node) {
  const DimOrder order = elementwise_order(node);
  const Term self = tosa.take_broadcast(node.value("self"), order);
  std::vector<TensorId> others;
  if (Operator != Op::LOGICAL_NOT) others.push_back(tosa.take_broadcast(node.value("other"), order));
  tosa.give(node.output(), order, self.apply(Operator, others));
}

void visit_where(NodeWriter& tosa, const Node& node) {
  const DimOrder order = elementwise_order(node);
  const auto take = [&](Value value) {
    const Term term = tosa.take_broadcast(value, order);
    return node.is_quantized() ? requantize(term, value, node.output()) : term;
  };
  const Term chosen = tosa.take_broadcast(node.value("condition"), order)
                          .apply(Op::SELECT, {take(node.value("self")), take(node.value("other"))});
  tosa.give(node.output(), order, node.is_quantized() ? clamp_to_range(chosen, node.output()) : chosen);
}

}  // namespace

std::vector<Row> logic_visitors() {
  constexpr DTypeSet kBool{DType::kBool};
  return {
      {{"aten.eq.Tensor", "aten.ne.Tensor", "aten.ge.Tensor", "aten.gt.Tensor", "aten.le.Tensor", "aten.lt.Tensor"},
       visit_comparison,
       Op::EQUAL,
       kTosaNumbers,
       true},
      {{"aten.logical_and.default"}, visit_logical<Op::LOGICAL_AND>, Op::LOGICAL_AND, kBool},
      {{"aten.logical_or.default"}, visit_logical<Op::LOGICAL_OR>, Op::LOGICAL_OR, kBool},
      {{"aten.logical_not.default"}, visit_logical<Op::LOGICAL_NOT>, Op::LOGICAL_NOT, kBool},
      {{"aten.where.self"}, visit_where, Op::SELECT, kTosaDTypes, true},
  };
}

}  // namespace ferrule::tosa
