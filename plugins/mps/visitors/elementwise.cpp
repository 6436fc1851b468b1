// Activations, arithmetic, comparisons and casts.
#include <algorithm>

#include "visitors/visitors.hpp"

namespace ferrule::mps {
namespace {

void visit_hardtanh(Builder& mps, const Node& node) {
  auto [low, high] = clamp_bounds_of(node).value_or(std::pair(0.0, 0.0));
  if (is_integer(node.dtype())) {
    low = std::max<double>(low, INT32_MIN);
    high = std::min<double>(high, INT32_MAX);
  }
  lower_as(mps, node, kind<wire::HardTanhT>([low = low, high = high](auto& table) {
             table.min_value = low;
             table.max_value = high;
           }));
}

void visit_relu(Builder& mps, const Node& node) { lower_as(mps, node, kind<wire::ReLUT>()); }

void visit_leaky_relu(Builder& mps, const Node& node) {
  lower_as(mps, node,
           kind<wire::LeakyReLUT>([&](auto& table) { table.negative_slope = node.number("negative_slope"); }));
}

void visit_gelu(Builder& mps, const Node& node) {
  const bool is_tanh = node.text("approximate") == "tanh";
  lower_as(mps, node, kind<wire::GELUT>([&](auto& table) {
             table.approximate = is_tanh ? wire::Approximation::tanh : wire::Approximation::none;
           }));
}

void lower_softmax(Builder& mps, const Node& node, TensorId input, bool half_to_float) {
  const auto fill = [&](auto& table) {
    table.dim = static_cast<int32_t>(node.integer("dim"));
    table.half_to_float = half_to_float;
  };
  wire::KindUnion table =
      node.target() == "aten._softmax.default" ? kind<wire::SoftmaxT>(fill) : kind<wire::LogSoftmaxT>(fill);
  mps.give(node.output(),
           mps.add(std::move(table), {input}, node.output().shape(), mps.held_as(node.output().dtype())));
}

void visit_softmax(Builder& mps, const Node& node) { lower_softmax(mps, node, mps.take(node.value("self")), false); }

/// The host writes half_to_float as a cast before the softmax.
void visit_cast(Builder& mps, const Node& node) {
  const TensorId input = mps.take(node.value("self"));
  const std::optional<Node> next = mps.visit().sole_user(node.output());
  const bool feeds_softmax =
      next && (next->target() == "aten._softmax.default" || next->target() == "aten._log_softmax.default");
  if (feeds_softmax && mps.dtype(input) == DType::kFloat16 && mps.held_as(node.output().dtype()) == DType::kFloat32 &&
      mps.visit().claim(*next))
    return lower_softmax(mps, *next, input, true);
  mps.give(node.output(), input);
}

auto unary(wire::UnaryFunction function) {
  return [=](Builder& mps, const Node& node) {
    lower_as(mps, node, kind<wire::UnaryT>([&](auto& table) { table.function = function; }));
  };
}

auto binary(wire::BinaryFunction function) {
  return [=](Builder& mps, const Node& node) {
    const Value result = node.output();
    const std::vector inputs{mps.take(node.value("self")), mps.take(Value(node.arguments()[1]->value))};
    mps.give(result, mps.add(kind<wire::BinaryT>([&](auto& table) { table.function = function; }), inputs,
                             result.shape(), mps.held_as(result.dtype())));
  };
}

void visit_where(Builder& mps, const Node& node) {
  const std::vector inputs{mps.take(node.value("condition")), mps.take(node.value("self")),
                           mps.take(node.value("other"))};
  mps.give(node.output(), mps.add(kind<wire::SelectT>(), inputs, node.output().shape(), mps.dtype(inputs[1])));
}

}  // namespace

std::vector<Row> elementwise_visitors() {
  using Unary = wire::UnaryFunction;
  using Binary = wire::BinaryFunction;
  constexpr DTypeSet kBool{DType::kBool};
  return {
      {"aten.hardtanh.default", kMpsFloats, visit_hardtanh},
      {"aten.clamp.default", kMpsNumbers, visit_hardtanh},
      {"aten.relu.default", kMpsNumbers, visit_relu},
      {"aten.leaky_relu.default", kMpsFloats, visit_leaky_relu},
      {"aten.gelu.default", kMpsFloats, visit_gelu},
      {"aten._softmax.default", kMpsFloats, visit_softmax, Width::kFull},
      {"aten._log_softmax.default", kMpsFloats, visit_softmax, Width::kFull},
      {"aten._to_copy.default", kMpsDTypes, visit_cast, Width::kFull},
      {"aten.where.self", kMpsDTypes, visit_where},

      {"aten.abs.default", kMpsNumbers, unary(Unary::Absolute)},
      {"aten.neg.default", kMpsNumbers, unary(Unary::Negative)},
      {"aten.logical_not.default", kBool, unary(Unary::Not)},
      {"aten.ceil.default", kMpsFloats, unary(Unary::Ceil)},
      {"aten.floor.default", kMpsFloats, unary(Unary::Floor)},
      {"aten.round.default", kMpsFloats, unary(Unary::Round)},
      {"aten.trunc.default", kMpsFloats, unary(Unary::Truncate)},
      {"aten.cos.default", kMpsFloats, unary(Unary::Cos)},
      {"aten.sin.default", kMpsFloats, unary(Unary::Sin)},
      {"aten.erf.default", kMpsFloats, unary(Unary::Erf)},
      {"aten.exp.default", kMpsFloats, unary(Unary::Exp), Width::kFull},
      {"aten.expm1.default", kMpsFloats, unary(Unary::Expm1), Width::kFull},
      {"aten.log.default", kMpsFloats, unary(Unary::Log)},
      {"aten.log1p.default", kMpsFloats, unary(Unary::Log1p)},
      {"aten.sqrt.default", kMpsFloats, unary(Unary::Sqrt)},
      {"aten.rsqrt.default", kMpsFloats, unary(Unary::Rsqrt), Width::kFull},
      {"aten.reciprocal.default", kMpsFloats, unary(Unary::Reciprocal), Width::kFull},
      {"aten.sigmoid.default", kMpsFloats, unary(Unary::Sigmoid)},
      {"aten.tanh.default", kMpsFloats, unary(Unary::Tanh)},

      {"aten.add.Tensor", kMpsNumbers, binary(Binary::Add)},
      {"aten.sub.Tensor", kMpsNumbers, binary(Binary::Subtract)},
      {"aten.mul.Tensor", kMpsNumbers, binary(Binary::Multiply)},
      {"aten.maximum.default", kMpsNumbers, binary(Binary::Maximum)},
      {"aten.minimum.default", kMpsNumbers, binary(Binary::Minimum)},
      {"aten.div.Tensor", kMpsFloats, binary(Binary::Divide)},
      {"aten.pow.Tensor_Tensor", kMpsFloats, binary(Binary::Power), Width::kFull},
      {"aten.eq.Tensor", kMpsNumbers, binary(Binary::Equal)},
      {"aten.ne.Tensor", kMpsNumbers, binary(Binary::NotEqual)},
      {"aten.gt.Tensor", kMpsNumbers, binary(Binary::Greater)},
      {"aten.ge.Tensor", kMpsNumbers, binary(Binary::GreaterEqual)},
      {"aten.lt.Tensor", kMpsNumbers, binary(Binary::Less)},
      {"aten.le.Tensor", kMpsNumbers, binary(Binary::LessEqual)},
      {"aten.logical_and.default", kBool, binary(Binary::And)},
      {"aten.logical_or.default", kBool, binary(Binary::Or)},
  };
}

}  // namespace ferrule::mps
