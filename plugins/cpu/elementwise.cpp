// Element-wise operators. They keep the order that their input has, and work in its buffer when they may.
#include "kernels/simd/elementwise.hpp"

#include "float_step.hpp"

namespace ferrule::cpu {
namespace {

template <class Function>
void run_unary(Visit& visit, const Node& node, Function function) {
  const Value self = node.value("self");
  visit.take(self, self.order());
  visit.give(node.output(), self.order());
  visit.allow_reuse(node.output(), self);
  run_on_floats(visit, node, std::array{self},
                [=, host = visit.host(), count = self.element_count()](const auto& inputs, float* output) {
                  host.parallel_for(count, simd::kGrain, [&](int64_t begin, int64_t end) {
                    simd::apply(function, inputs[0] + begin, output + begin, end - begin);
                  });
                });
}

template <simd::Unary Function>
void visit_unary(Visit& visit, const Node& node) {
  run_unary(visit, node, Function);
}

constexpr DTypeSet kFloat32AndIndices{DType::kFloat32, DType::kInt32, DType::kInt64};

bool is_on_indices(const Node& node) { return !node.is_quantized() && node.dtype() != DType::kFloat32; }

void visit_activation(Visit& visit, const Node& node) {
  if (is_on_indices(node)) return visit_index_arithmetic(visit, node);
  if (const std::optional<plugin::Activation> activation = activation_of(node)) run_unary(visit, node, *activation);
}

constexpr std::array<std::pair<std::string_view, simd::Binary>, 6> kBinaries{{
    {"aten.add.Tensor", simd::Binary::kAdd},
    {"aten.sub.Tensor", simd::Binary::kSubtract},
    {"aten.mul.Tensor", simd::Binary::kMultiply},
    {"aten.div.Tensor", simd::Binary::kDivide},
    {"aten.maximum.default", simd::Binary::kMaximum},
    {"aten.minimum.default", simd::Binary::kMinimum},
}};

std::optional<simd::Binary> binary_of(const Node& node) {
  const auto* found = std::ranges::find(kBinaries, node.target(), &decltype(kBinaries)::value_type::first);
  return found == kBinaries.end() ? std::nullopt : std::optional(found->second);
}

/// One binary node of a chain. An operand without an index is the result so far.
struct Link {
  simd::Binary function;
  std::array<std::optional<size_t>, 2> operands;
  simd::StridedLoop<3> loop;
};

/// Takes in the binary nodes behind, and then an activation, and runs them all on one stretch while it is in the cache.
void visit_binary(Visit& visit, const Node& node) {
  constexpr size_t kLongestChain = 4;
  constexpr int64_t kStretch = 2048;
  if (is_on_indices(node)) return visit_index_arithmetic(visit, node);
  const std::vector<int64_t> shape = node.output().shape();
  std::vector<Node> chain{node};
  std::optional<Node> next = node.is_quantized() ? std::nullopt : visit.sole_user(node.output());
  while (next && chain.size() < kLongestChain && binary_of(*next) && next->output().shape() == shape &&
         visit.claim(*next))
    next = visit.sole_user(chain.emplace_back(*next).output());
  std::optional<plugin::Activation> activation = next ? activation_of(*next) : std::nullopt;
  if (!next || !activation || !visit.claim(*next)) activation.reset();
  const Value result = (next && activation ? *next : chain.back()).output();

  const DimOrder order = elementwise_order(node);
  const TensorView output = Output(visit, result, order).view;
  std::vector<Link> links;
  for (const Node& link : chain) {
    std::array<std::optional<size_t>, 2> operands;
    std::array views{output, output, output};
    for (size_t side = 0; side < 2; ++side) {
      const Value operand(link.arguments()[side]->value);
      if (!links.empty() && operand == chain[links.size() - 1].output()) continue;
      // A broadcast operand is small enough to be read with any strides.
      const Input input(visit, operand, operand.shape() == shape ? order : operand.order());
      if (links.empty() && operand.shape() == shape) visit.allow_reuse(result, operand);
      operands[side] = input.index;
      views[side + 1] = input.view.broadcast_to(output);
    }
    links.push_back({binary_of(link).value_or(simd::Binary{}), operands, simd::StridedLoop<3>(views)});
  }
  if (node.is_quantized()) {
    return run_on_floats(visit, node, std::array{node.value("self"), node.value("other")},
                         [link = links.front(), host = visit.host()](const auto& inputs, float* results) {
                           simd::apply(host, link.function, link.loop, inputs[0], inputs[1], results);
                         });
  }
  visit.run([=, host = visit.host(), count = result.element_count()](const Call& call) {
    auto* results = call.output<float>();
    const auto floats_at = [&](std::optional<size_t> index) { return index ? call.input<float>(*index) : results; };
    host.parallel_for(count, simd::kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t stop = 0; begin < end; begin = stop) {
        stop = std::min(begin + kStretch, end);
        for (const auto& [function, operands, loop] : links)
          simd::apply(function, loop, begin, stop, floats_at(operands[0]), floats_at(operands[1]), results);
        if (activation) simd::apply(*activation, results + begin, results + begin, stop - begin);
      }
    });
  });
}

void visit_quantize(Visit& visit, const Node& node) {
  const plugin::QuantizeNode border = quantize_node_of(node);
  const Value input = node.value("input");
  visit.take(input, input.order());
  visit.give(node.output(), input.order());
  visit.run(
      [host = visit.host(), quantizes = input == border.real,
       conversion = Conversion{border.quantization, border.stored.dtype(), input.element_count()}](const Call& call) {
        quantizes ? conversion.quantize(host, call.input<float>(0), call.output<std::byte>())
                  : conversion.dequantize(host, call.input<std::byte>(0), call.output<float>());
      });
}

}  // namespace

void add_elementwise_visitors(std::vector<plugin::Visitor>& visitors) {
  using enum simd::Unary;
  for (const char* target : {"aten.relu.default", "aten.hardtanh.default", "aten.leaky_relu.default",
                             "aten.hardswish.default", "aten.hardsigmoid.default", "aten.sigmoid.default",
                             "aten.silu.default", "aten.tanh.default", "aten.gelu.default"}) {
    visitors.push_back(with_integers({target, kFloat32, visit_activation}));
  }
  visitors.push_back(with_integers({"aten.clamp.default", kFloat32AndIndices, visit_activation}));
  for (const auto& [target, function] : kBinaries) {
    const std::string name(target);
    visitors.push_back(function == simd::Binary::kDivide ? plugin::Visitor{name, kFloat32, visit_binary}
                                                         : with_integers({name, kFloat32AndIndices, visit_binary}));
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
                                  });
}

}  // namespace ferrule::cpu
