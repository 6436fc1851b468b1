#include "lowering.hpp"

#include <algorithm>

namespace ferrule::tosa {

Term Lowering::take(Value value, const DimOrder& order) {
  if (value.is_constant()) {
    visit_->take(value, value.order());
    const auto view =
        kernels::TensorView::dense(value.dtype(), value.shape(), value.order()).at(value.constant<void>());
    return {*builder_, builder_->add_weight(view.permuted(Ints(order.begin(), order.end())))};
  }
  visit_->take(value, order);
  return Term(*builder_, builder_->tensor_of(value, order)).reshape(shape_in_order(value.shape(), order));
}

Term Lowering::take_broadcast(Value value, const DimOrder& order) {
  const auto missing = static_cast<int32_t>(order.size() - value.rank());
  DimOrder own;
  for (const int32_t dim : order) {
    if (dim >= missing) own.push_back(dim - missing);
  }
  Ints shape = value.shape();
  shape.insert(shape.begin(), missing, 1);
  return take(value, own).reshape(shape_in_order(shape, order));
}

void Lowering::give(Value value, const DimOrder& order, Term term) {
  rule(term.type() == type_of(value.dtype()) && element_count(term.shape()) == value.element_count(), "it made ",
       name_of(term.type()), text_of(term.shape()), " for ", value.name());
  const std::string lack = value.dtype() == DType::kUInt8 ? builder_->spec().lack_for_activations(Type::INT8) : "";
  require(lack.empty(), lack);
  visit_->give(value, order);
  builder_->define(value, term.reshape(shape_in_order(value.shape(), order)));
}

DimOrder elementwise_order(const Node& node) {
  for (const FerruleArgument* argument : node.arguments()) {
    if (argument->kind != FERRULE_ARGUMENT_TENSOR) continue;
    const Value operand(argument->value);
    if (!operand.is_constant() && operand.shape() == node.output().shape()) return operand.order();
  }
  return contiguous_order(node.output().rank());
}

int64_t axis_of(int64_t dim, const DimOrder& order) { return std::ranges::find(order, dim) - order.begin(); }

}  // namespace ferrule::tosa
