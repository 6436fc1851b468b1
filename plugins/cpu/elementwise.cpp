// Element-wise operators. They keep the order that their input has, and work in its buffer when they may.
#include "kernels/simd/elementwise.hpp"

#include "kernels/simd/quantize.hpp"
#include "visitors.hpp"

namespace ferrule::cpu {
namespace {

namespace simd = kernels::simd;

template <class Function>
void run_unary(Visit& visit, const Node& node, Function function) {
  const Value self = node.value("self");
  visit.take(self, self.order());
  visit.give(node.output(), self.order());
  visit.allow_reuse(node.output(), self);
  visit.run([=, host = visit.host(), count = self.element_count()](const Call& call) {
    host.parallel_for(count, simd::kGrain, [&](int64_t begin, int64_t end) {
      simd::apply(function, call.input<float>(0) + begin, call.output<float>() + begin, end - begin);
    });
  });
}

template <simd::Unary Function>
void visit_unary(Visit& visit, const Node& node) {
  run_unary(visit, node, Function);
}

void visit_activation(Visit& visit, const Node& node) {
  if (const std::optional<plugin::Activation> activation = activation_of(node)) run_unary(visit, node, *activation);
}

template <simd::Binary Function>
void visit_binary(Visit& visit, const Node& node) {
  const Value result = node.output();
  std::vector<Value> full_size{node.value("self"), node.value("other")};
  std::erase_if(full_size, [&](Value operand) { return operand.shape() != result.shape(); });
  const DimOrder order = full_size.empty() ? contiguous_order(result.rank()) : full_size.front().order();
  const Output output(visit, result, order);
  const auto take = [&](Value operand) {
    // A broadcast operand is small enough to be read with any strides.
    if (operand.shape() != result.shape()) return Input(visit, operand);
    visit.allow_reuse(result, operand);
    return Input(visit, operand, order);
  };
  const Input left = take(node.value("self"));
  const Input right = take(node.value("other"));
  const simd::StridedLoop<3> loop(
      {output.view, left.view.broadcast_to(output.view), right.view.broadcast_to(output.view)});
  visit.run([loop, host = visit.host()](const Call& call) {
    simd::apply(host, Function, loop, call.input<float>(0), call.input<float>(1), call.output<float>());
  });
}

void visit_quantize(Visit& visit, const Node& node) {
  const plugin::QuantizeNode border = quantize_node_of(node);
  const Value input = node.value("input");
  visit.take(input, input.order());
  visit.give(node.output(), input.order());
  visit.run([host = visit.host(), count = input.element_count(), quantization = border.quantization,
             dtype = border.stored.dtype(), quantizes = input == border.real](const Call& call) {
    host.parallel_for(count, simd::kGrain, [&](int64_t begin, int64_t end) {
      const size_t offset = begin * size_of(dtype);
      if (quantizes) {
        simd::quantize(quantization, call.input<float>(0) + begin, dtype, call.output<std::byte>() + offset,
                       end - begin);
      } else {
        simd::dequantize(quantization, dtype, call.input<std::byte>(0) + offset, call.output<float>() + begin,
                         end - begin);
      }
    });
  });
}

}  // namespace

void add_elementwise_visitors(std::vector<plugin::Visitor>& visitors) {
  using enum simd::Unary;
  using enum simd::Binary;
  for (const char* target : {"aten.relu.default", "aten.hardtanh.default", "aten.clamp.default",
                             "aten.leaky_relu.default", "aten.hardswish.default", "aten.hardsigmoid.default",
                             "aten.sigmoid.default", "aten.silu.default", "aten.tanh.default", "aten.gelu.default"}) {
    visitors.push_back({target, kFloat32, visit_activation});
  }
  visitors.push_back({plugin::kQuantize, kFloat32, visit_quantize});
  visitors.push_back({plugin::kDequantize, {DType::kInt8, DType::kUInt8, DType::kInt16}, visit_quantize});
  visitors.insert(visitors.end(), {
                                      {"aten.abs.default", kFloat32, visit_unary<kAbs>},
                                      {"aten.neg.default", kFloat32, visit_unary<kNeg>},
                                      {"aten.ceil.default", kFloat32, visit_unary<kCeil>},
                                      {"aten.floor.default", kFloat32, visit_unary<kFloor>},
                                      {"aten.round.default", kFloat32, visit_unary<kRound>},
                                      {"aten.trunc.default", kFloat32, visit_unary<kTrunc>},
                                      {"aten.erf.default", kFloat32, visit_unary<kErf>},
                                      {"aten.exp.default", kFloat32, visit_unary<kExp>},
                                      {"aten.sqrt.default", kFloat32, visit_unary<kSqrt>},
                                      {"aten.rsqrt.default", kFloat32, visit_unary<kRsqrt>},
                                      {"aten.reciprocal.default", kFloat32, visit_unary<kReciprocal>},
                                      {"aten.add.Tensor", kFloat32, visit_binary<kAdd>},
                                      {"aten.sub.Tensor", kFloat32, visit_binary<kSubtract>},
                                      {"aten.mul.Tensor", kFloat32, visit_binary<kMultiply>},
                                      {"aten.div.Tensor", kFloat32, visit_binary<kDivide>},
                                      {"aten.maximum.default", kFloat32, visit_binary<kMaximum>},
                                      {"aten.minimum.default", kFloat32, visit_binary<kMinimum>},
                                  });
}

}  // namespace ferrule::cpu
