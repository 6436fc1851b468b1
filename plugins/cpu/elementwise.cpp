// Element-wise operators that compute in float32. A node takes in those behind it, and they all run on one stretch
// while it is in the cache. They keep the order that their input has, and work in its buffer when they may.
#include "kernels/simd/elementwise.hpp"

#include <variant>

#include "float_step.hpp"
#include "kernels/simd/convert.hpp"
#include "kernels/simd/functions.hpp"

namespace ferrule::cpu {
namespace {

constexpr const char* kCast = "aten._to_copy.default";
struct Cast {};
using Function = std::variant<Cast, simd::Unary, simd::Binary, plugin::Activation, simd::Curve>;

constexpr std::array<std::pair<std::string_view, simd::Binary>, 6> kBinaries{{
    {"aten.add.Tensor", simd::Binary::kAdd},
    {"aten.sub.Tensor", simd::Binary::kSubtract},
    {"aten.mul.Tensor", simd::Binary::kMultiply},
    {"aten.div.Tensor", simd::Binary::kDivide},
    {"aten.maximum.default", simd::Binary::kMaximum},
    {"aten.minimum.default", simd::Binary::kMinimum},
}};

constexpr std::array<std::pair<std::string_view, simd::Unary>, 11> kUnaries{{
    {"aten.abs.default", simd::Unary::kAbs},
    {"aten.neg.default", simd::Unary::kNeg},
    {"aten.ceil.default", simd::Unary::kCeil},
    {"aten.floor.default", simd::Unary::kFloor},
    {"aten.round.default", simd::Unary::kRound},
    {"aten.trunc.default", simd::Unary::kTrunc},
    {"aten.erf.default", simd::Unary::kErf},
    {"aten.exp.default", simd::Unary::kExp},
    {"aten.sqrt.default", simd::Unary::kSqrt},
    {"aten.rsqrt.default", simd::Unary::kRsqrt},
    {"aten.reciprocal.default", simd::Unary::kReciprocal},
}};

constexpr std::array<std::pair<std::string_view, simd::Curve::Kind>, 10> kCurves{{
    {"aten.log.default", simd::Curve::Kind::kLog},
    {"aten.log2.default", simd::Curve::Kind::kLog2},
    {"aten.log10.default", simd::Curve::Kind::kLog10},
    {"aten.log1p.default", simd::Curve::Kind::kLog1p},
    {"aten.expm1.default", simd::Curve::Kind::kExpm1},
    {"aten.sin.default", simd::Curve::Kind::kSin},
    {"aten.cos.default", simd::Curve::Kind::kCos},
    {"aten.elu.default", simd::Curve::Kind::kElu},
    {"aten.softplus.default", simd::Curve::Kind::kSoftplus},
    {"aten.mish.default", simd::Curve::Kind::kMish},
}};

simd::Curve curve_of(const Node& node, simd::Curve::Kind kind) {
  const auto number = [&](const char* name) { return node.number<float>(name); };
  if (kind == simd::Curve::Kind::kElu)
    return {kind, {number("input_scale"), number("alpha") * number("scale"), number("scale")}};
  return kind == simd::Curve::Kind::kSoftplus ? simd::Curve{kind, {number("beta"), number("threshold")}}
                                              : simd::Curve{kind};
}

/// None if float32 cannot carry the node.
std::optional<Function> function_of(const Node& node) {
  const std::string_view target = node.target();
  if (target == kCast) {
    const DType from = node.value("self").dtype();
    const DType to = node.output().dtype();
    if (from == DType::kFloat64 || to == DType::kFloat64 || !(is_float(from) || is_float(to))) return {};
    return Cast{};
  }
  if (!node.is_quantized() && !kUpToFloat32.contains(node.dtype())) return {};
  for (const auto& [name, function] : kBinaries) {
    if (name == target) return function;
  }
  for (const auto& [name, function] : kUnaries) {
    if (name == target) return function;
  }
  for (const auto& [name, kind] : kCurves) {
    if (name == target && !node.is_quantized()) return curve_of(node, kind);
  }
  return activation_of(node);
}

/// An input of the chain. One with the result's shape is converted a stretch at a time.
struct Source {
  size_t index;
  Conversion conversion;
};

/// One node of a chain. An operand without a source is the result so far.
struct Link {
  Function function;
  std::array<std::optional<Source>, 2> operands;
  simd::StridedLoop<3> loop;
  DType dtype;  ///< of its result, which is rounded as if it were stored
};

struct Chain {
  static constexpr int64_t kStretch = 1024;

  void run_stretch(const Call& call, int64_t begin, int64_t end) const {
    alignas(64) std::array<std::array<float, kStretch>, 3> spare;
    const int64_t count = end - begin;
    float* const results = result.is_needed() ? spare[2].data() : call.output<float>() + begin;
    for (const Link& link : links) {
      const bool is_cast = std::holds_alternative<Cast>(link.function);
      const auto operand = [&](size_t side) -> simd::Part<const float> {
        const std::optional<Source>& source = link.operands[side];
        if (!source) return {results, begin};
        if (!source->conversion.is_needed()) return {call.input<float>(source->index)};
        float* const floats = is_cast ? results : spare[side].data();
        source->conversion.read(call.input(source->index), begin, count, floats);
        return {floats, begin};
      };
      const simd::Part<const float> first = operand(0);
      if (const auto* binary = std::get_if<simd::Binary>(&link.function)) {
        simd::apply(*binary, link.loop, begin, end, first, operand(1), {results, begin});
      } else {
        const float* const floats = first.numbers + (begin - first.origin);
        if (const auto* unary = std::get_if<simd::Unary>(&link.function)) simd::apply(*unary, floats, results, count);
        if (const auto* activation = std::get_if<plugin::Activation>(&link.function))
          simd::apply(*activation, floats, results, count);
        if (const auto* curve = std::get_if<simd::Curve>(&link.function)) simd::apply(*curve, floats, results, count);
        if (is_cast && floats != results) std::copy_n(floats, count, results);
      }
      if (&link != &links.back() && simd::is_16_bit_float(link.dtype)) simd::round_to(link.dtype, results, count);
    }
    if (result.is_needed()) result.write(results, begin, count, call.output());
  }

  std::vector<Link> links;
  Conversion result;
};

std::vector<std::pair<Node, Function>> claim_chain(Visit& visit, const Node& head, const Function& first) {
  constexpr size_t kLongestChain = 8;
  std::vector<std::pair<Node, Function>> chain{{head, first}};
  while (!head.is_quantized() && chain.size() < kLongestChain && is_float(chain.back().first.output().dtype())) {
    const std::optional<Node> next = visit.sole_user(chain.back().first.output());
    const std::optional<Function> function = next && !next->is_quantized() ? function_of(*next) : std::nullopt;
    if (!next || !function || next->output().shape() != head.output().shape() || !visit.claim(*next)) break;
    chain.emplace_back(*next, *function);
  }
  return chain;
}

void visit_elementwise(Visit& visit, const Node& node) {
  const std::optional<Function> first = function_of(node);
  if (!first) return visit_map(visit, node);
  const std::vector<std::pair<Node, Function>> nodes = claim_chain(visit, node, *first);
  const Value result = nodes.back().first.output();
  const std::vector<int64_t> shape = result.shape();
  const DimOrder order = elementwise_order(node);
  const TensorView output = Output(visit, result, order).view;

  Chain chain{{}, Conversion::of(node, result)};
  Operands broadcast;
  for (const auto& [link, function] : nodes) {
    std::array<std::optional<Source>, 2> operands;
    std::array views{output, output, output};
    for (size_t side = 0; side < (std::holds_alternative<simd::Binary>(function) ? 2U : 1U); ++side) {
      const Value operand(link.arguments()[side]->value);
      if (!chain.links.empty() && operand == nodes[chain.links.size() - 1].first.output()) continue;
      // A broadcast operand is small enough to be read with any strides, and to be converted as a whole.
      const bool is_whole = operand.shape() == shape;
      const Input input(visit, operand, is_whole ? order : operand.order());
      if (chain.links.empty() && is_whole && operand.dtype() == result.dtype()) visit.allow_reuse(result, operand);
      if (!is_whole) broadcast.emplace_back(operand);
      operands[side] = {input.index, is_whole ? Conversion::of(node, operand) : Conversion{DType::kFloat32}};
      views[side + 1] = input.view.broadcast_to(output);
    }
    chain.links.push_back({function, operands, simd::StridedLoop<3>(views), link.output().dtype()});
  }
  run_on_floats(visit, node, broadcast, {},
                [chain = std::move(chain), host = visit.host(), count = result.element_count()](const Call& call) {
                  host.parallel_for(count, simd::kGrain, [&](int64_t begin, int64_t end) {
                    for (; begin < end; begin += Chain::kStretch)
                      chain.run_stretch(call, begin, std::min(begin + Chain::kStretch, end));
                  });
                });
}

void visit_quantize(Visit& visit, const Node& node) {
  const plugin::QuantizeNode border = quantize_node_of(node);
  const Value input = node.value("input");
  visit.take(input, input.order());
  visit.give(node.output(), input.order());
  visit.run([host = visit.host(), quantizes = input == border.real, count = input.element_count(),
             conversion = Conversion{border.stored.dtype(), border.quantization}](const Call& call) {
    host.parallel_for(count, simd::kGrain, [&](int64_t begin, int64_t end) {
      quantizes ? conversion.write(call.input<float>(0) + begin, begin, end - begin, call.output())
                : conversion.read(call.input(0), begin, end - begin, call.output<float>() + begin);
    });
  });
}

}  // namespace

void add_elementwise_visitors(std::vector<plugin::Visitor>& visitors) {
  for (const char* target :
       {"aten.relu.default", "aten.hardtanh.default", "aten.leaky_relu.default", "aten.hardswish.default",
        "aten.hardsigmoid.default", "aten.silu.default", "aten.gelu.default"}) {
    visitors.push_back(with_integers({target, kUpToFloat32, visit_elementwise}));
  }
  // What visit_map has too is declared for its dtypes. Composites in those come as their parts.
  for (const char* target : {"aten.sigmoid.default", "aten.tanh.default"})
    visitors.push_back(with_integers({target, kFloats, visit_elementwise}));
  visitors.push_back(with_integers({"aten.clamp.default", kNumbers, visit_elementwise}));
  for (const auto& [target, function] : kBinaries) {
    const std::string name(target);
    visitors.push_back(function == simd::Binary::kDivide ? plugin::Visitor{name, kFloats, visit_elementwise}
                                                         : with_integers({name, kNumbers, visit_elementwise}));
  }
  for (const auto& [target, function] : kUnaries) {
    const bool is_composite = function == simd::Unary::kRsqrt || function == simd::Unary::kReciprocal;
    const bool takes_integers = function == simd::Unary::kAbs || function == simd::Unary::kNeg;
    visitors.push_back({std::string(target),
                        is_composite     ? kUpToFloat32
                        : takes_integers ? kNumbers
                                         : kFloats,
                        visit_elementwise});
  }
  for (const auto& [target, kind] : kCurves) {
    const bool is_composite =
        kind == simd::Curve::Kind::kLog2 || kind == simd::Curve::Kind::kLog10 || kind >= simd::Curve::Kind::kElu;
    visitors.push_back({std::string(target), is_composite ? kUpToFloat32 : kFloats, visit_elementwise});
  }
  visitors.push_back({kCast, kAllDTypes, visit_elementwise});
  visitors.push_back({plugin::kQuantize, {DType::kFloat32}, visit_quantize});
  visitors.push_back({plugin::kDequantize, {DType::kInt8, DType::kUInt8, DType::kInt16}, visit_quantize});
}

}  // namespace ferrule::cpu
