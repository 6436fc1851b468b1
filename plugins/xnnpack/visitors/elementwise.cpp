// Arithmetic, activations, softmax, and the steps between floats and int8.
#include <algorithm>
#include <cmath>

#include "visitors/visitors.hpp"

namespace ferrule::xnnpack {
namespace {

TensorId take_broadcast(Builder& xnn, Value value, const DimOrder& order) {
  Ints shape = broadcast_shape_in_order(value.shape(), order);
  // The library adds leading dims by itself, where a reshape would copy.
  while (shape.size() > value.rank() && shape.front() == 1) shape.erase(shape.begin());
  return xnn.take(value, order_of_last_dims(order, value.rank()), shape);
}

template <Kind Operator>
void visit_binary(Builder& xnn, const Node& node) {
  const DimOrder order = elementwise_order(node);
  const Operation operation{
      .kind = Operator,
      .inputs = {take_broadcast(xnn, node.value("self"), order), take_broadcast(xnn, node.value("other"), order)}};
  if (Operator == Kind::Maximum || Operator == Kind::Minimum) return xnn.give(node.output(), order, xnn.add(operation));
  give_clamped(xnn, node, order, operation);
}

void add_unary(Builder& xnn, const Node& node, Kind kind, float number = 0) {
  const Value self = node.value("self");
  const TensorId result =
      xnn.add({.kind = kind, .inputs = {xnn.take(self, self.order())}, .number = number}, type_of(node.output()));
  give_requantized(xnn, result_of(node), self.order(), result);
}

template <Kind Operator>
void visit_unary(Builder& xnn, const Node& node) {
  add_unary(xnn, node, Operator);
}

void visit_clamp(Builder& xnn, const Node& node) {
  const Value self = node.value("self");
  give_requantized(xnn, result_of(node), self.order(), xnn.take(self, self.order()));
}

void visit_leaky_relu(Builder& xnn, const Node& node) {
  const auto slope = node.number<float>("negative_slope");
  require(std::isfinite(slope), "the slope must be finite");
  add_unary(xnn, node, Kind::LeakyRelu, slope);
}

void visit_elu(Builder& xnn, const Node& node) {
  const auto alpha = node.number<float>("alpha");
  require(alpha > 0 && std::isnormal(alpha) && node.number("scale") == 1 && node.number("input_scale") == 1,
          "XNNPACK's ELU has only a positive alpha");
  add_unary(xnn, node, Kind::Elu, alpha);
}

void visit_gelu(Builder& xnn, const Node& node) {
  require(node.text("approximate") == "none", "the payload has only the exact GELU");
  add_unary(xnn, node, Kind::Gelu);
}

void visit_sigmoid(Builder& xnn, const Node& node) {
  if (!node.is_quantized()) return add_unary(xnn, node, Kind::Sigmoid);
  const Type fixed{DType::kInt8, {0x1p-8F}, INT8_MIN};
  require(type_of(node.output()).scales >= fixed.scales, "XNNPACK's int8 sigmoid has no scale finer than 1/256");
  const Value self = node.value("self");
  give_requantized(xnn, result_of(node), self.order(),
                   xnn.add({.kind = Kind::Sigmoid, .inputs = {xnn.take(self, self.order())}}, fixed));
}

void visit_prelu(Builder& xnn, const Node& node) {
  const Value self = node.value("self");
  const Value weight = node.value("weight");
  require(weight.is_constant() && weight.rank() <= 1 && self.rank() >= 2,
          "it needs a constant list of slopes, and channels");
  const DimOrder order = with_innermost(self.order(), 1);
  const TensorId input = xnn.take(self, order);
  const kernels::TensorView slopes{weight.dtype(), 1, {self.size(1)}, {weight.element_count() > 1 ? 1 : 0}};
  xnn.give(node.output(), order,
           xnn.add({.kind = Kind::Prelu,
                    .inputs = {input, xnn.take_weight(weight, slopes, type_of(weight), {self.size(1)})}}));
}

void visit_softmax(Builder& xnn, const Node& node) {
  const Value self = node.value("self");
  const DimOrder order = with_innermost(self.order(), node.integer("dim"));
  xnn.give(node.output(), order, xnn.add({.kind = Kind::Softmax, .inputs = {xnn.take(self, order)}}));
}

void visit_convert(Builder& xnn, const Node& node) {
  const auto [real, stored, quantization] = quantize_node_of(node);
  require(stored.is_quantized() && stored.quantization().means_the_same_as(quantization), stored.name(),
          " is read at two scales");
  const Value input = node.value("input");
  const TensorId result =
      xnn.add({.kind = Kind::Convert, .inputs = {xnn.take(input, input.order())}}, type_of(node.output()));
  give_requantized(xnn, result_of(node), input.order(), result);
}

}  // namespace

std::vector<Row> elementwise_visitors() {
  using enum Kind;
  return {
      {"aten.add.Tensor", visit_binary<Add>, Add, kFloat32, true},
      {"aten.sub.Tensor", visit_binary<Subtract>, Subtract, kFloat32, true},
      {"aten.mul.Tensor", visit_binary<Multiply>, Multiply, kFloat32, true},
      {"aten.div.Tensor", visit_binary<Divide>, Divide},
      {"aten.maximum.default", visit_binary<Maximum>, Maximum},
      {"aten.minimum.default", visit_binary<Minimum>, Minimum},
      {"aten.abs.default", visit_unary<Abs>, Abs},
      {"aten.neg.default", visit_unary<Negate>, Negate},
      {"aten.ceil.default", visit_unary<Ceiling>, Ceiling},
      {"aten.floor.default", visit_unary<Floor>, Floor},
      {"aten.sqrt.default", visit_unary<SquareRoot>, SquareRoot},
      {"aten.exp.default", visit_unary<Exp>, Exp},
      {"aten.sin.default", visit_unary<Sine>, Sine},
      {"aten.cos.default", visit_unary<Cosine>, Cosine},
      {"aten.tanh.default", visit_unary<Tanh>, Tanh},
      {"aten.hardswish.default", visit_unary<HardSwish>, HardSwish},
      {"aten.relu.default", visit_clamp, Clamp, kFloat32, true},
      {"aten.hardtanh.default", visit_clamp, Clamp, kFloat32, true},
      {"aten.clamp.default", visit_clamp, Clamp, kFloat32, true},
      {"aten.sigmoid.default", visit_sigmoid, Sigmoid, kFloat32, true},
      {"aten.elu.default", visit_elu, Elu, kFloat32, true},
      {"aten.leaky_relu.default", visit_leaky_relu, LeakyRelu},
      {"aten.gelu.default", visit_gelu, Gelu},
      {"aten.prelu.default", visit_prelu, Prelu},
      {"aten._softmax.default", visit_softmax, Softmax},
      {plugin::kQuantize, visit_convert, Convert},
      {plugin::kDequantize, visit_convert, Convert, {DType::kInt8}},
  };
}

}  // namespace ferrule::xnnpack
