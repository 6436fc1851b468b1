#include "node_writer.hpp"

namespace ferrule::tosa {

Term NodeWriter::take(Value value, const DimOrder& order) {
  if (value.is_constant()) {
    builder_->visit().take(value, value.order());
    const auto view =
        kernels::TensorView::dense(value.dtype(), value.shape(), value.order()).at(value.constant<void>());
    return {*builder_, builder_->add_weight(view.permuted(Ints(order.begin(), order.end())))};
  }
  builder_->visit().take(value, order);
  return Term(*builder_, builder_->tensor_of(value, order)).reshape(shape_in_order(value.shape(), order));
}

Term NodeWriter::take_broadcast(Value value, const DimOrder& order) {
  return take(value, order_of_last_dims(order, value.rank())).reshape(broadcast_shape_in_order(value.shape(), order));
}

void NodeWriter::give(Value value, const DimOrder& order, Term term) {
  rule(term.type() == type_of(value.dtype()) && element_count(term.shape()) == value.element_count(), "it made ",
       name_of(term.type()), text_of(term.shape()), " for ", value.name());
  const std::string lack = value.dtype() == DType::kUInt8 ? builder_->spec().lack_for_activations(Type::INT8) : "";
  require(lack.empty(), lack);
  builder_->visit().give(value, order);
  builder_->define(value, term.reshape(shape_in_order(value.shape(), order)));
}

}  // namespace ferrule::tosa
