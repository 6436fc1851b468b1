// Element-wise operators. Those on floats are fused into chains.
#include <algorithm>
#include <array>

#include "functions.hpp"
#include "spirv/map_floats_shader.hpp"
#include "spirv/map_integers_shader.hpp"
#include "visitors.hpp"

namespace ferrule::vulkan {
namespace {

constexpr size_t kMostLinks = 4;
constexpr size_t kMostChainInputs = 4;
constexpr DTypeSet kBools{DType::kBool};

struct Mapping {
  std::string_view target;
  DTypeSet dtypes;
  Function function;
};

const std::vector<Mapping>& mappings() {
  using enum Function;
  // An activation's function comes from its node.
  static const std::vector<Mapping> all{
      {"aten._to_copy.default", kGpuDTypes, kSame},
      {"aten.clamp.default", kGpuNumbers, kClamp},
      {"aten.relu.default", kGpuFloats, kClamp},
      {"aten.hardtanh.default", kGpuFloats, kClamp},
      {"aten.leaky_relu.default", kGpuFloats, kLeakyRelu},
      {"aten.hardswish.default", kGpuFloats, kHardSwish},
      {"aten.hardsigmoid.default", kGpuFloats, kHardSigmoid},
      {"aten.sigmoid.default", kGpuFloats, kSigmoid},
      {"aten.silu.default", kGpuFloats, kSilu},
      {"aten.tanh.default", kGpuFloats, kTanh},
      {"aten.gelu.default", kGpuFloats, kGelu},
      {"aten.abs.default", kGpuNumbers, kAbs},
      {"aten.neg.default", kGpuNumbers, kNeg},
      {"aten.ceil.default", kGpuFloats, kCeil},
      {"aten.floor.default", kGpuFloats, kFloor},
      {"aten.round.default", kGpuFloats, kRound},
      {"aten.trunc.default", kGpuFloats, kTrunc},
      {"aten.sin.default", kGpuFloats, kSin},
      {"aten.cos.default", kGpuFloats, kCos},
      {"aten.erf.default", kGpuFloats, kErf},
      {"aten.exp.default", kGpuFloats, kExp},
      {"aten.expm1.default", kGpuFloats, kExpm1},
      {"aten.log.default", kGpuFloats, kLog},
      {"aten.log1p.default", kGpuFloats, kLog1p},
      {"aten.sqrt.default", kGpuFloats, kSqrt},
      {"aten.rsqrt.default", kGpuFloats, kRsqrt},
      {"aten.reciprocal.default", kGpuFloats, kReciprocal},
      {"aten.add.Tensor", kGpuNumbers, kAdd},
      {"aten.sub.Tensor", kGpuNumbers, kSub},
      {"aten.mul.Tensor", kGpuNumbers, kMul},
      {"aten.div.Tensor", kGpuFloats, kDiv},
      {"aten.div.Tensor_mode", kIntegers, kDiv},
      {"aten.fmod.Tensor", kIntegers, kFmod},
      {"aten.maximum.default", kGpuNumbers, kMaximum},
      {"aten.minimum.default", kGpuNumbers, kMinimum},
      {"aten.pow.Tensor_Tensor", kGpuFloats, kPow},
      {"aten.eq.Tensor", kGpuDTypes, kEq},
      {"aten.ge.Tensor", kGpuDTypes, kGe},
      {"aten.gt.Tensor", kGpuDTypes, kGt},
      {"aten.where.self", kGpuDTypes, kWhere},
      {"aten.bitwise_and.Tensor", kIntegers, kAnd},
      {"aten.logical_and.default", kBools, kAnd},
      {"aten.logical_or.default", kBools, kOr},
      {"aten.logical_not.default", kBools, kNot},
  };
  return all;
}

const Mapping* mapping_of(const Node& node) {
  const auto found = std::ranges::find(mappings(), node.target(), &Mapping::target);
  return found != mappings().end() && found->dtypes.contains(node.dtype()) ? &*found : nullptr;
}

/// In the order of their slots, in which a `where` has its condition last.
std::vector<Value> operands_of(const Node& node) {
  std::vector<Value> operands;
  for (const FerruleArgument* argument : node.arguments()) {
    if (argument->kind == FERRULE_ARGUMENT_TENSOR) operands.emplace_back(argument->value);
  }
  if (operands.size() == 3) std::rotate(operands.begin(), operands.begin() + 1, operands.end());
  return operands;
}

/// False also for a cast from floats to integers, which the kernel for integers does.
bool is_in_floats(const Node& node) {
  const DType result = node.output().dtype();
  return kGpuFloats.contains(result) || (is_float(node.dtype()) && result == DType::kBool);
}

Parameters walk_of(const std::vector<Operand>& inputs, const Operand& result) {
  std::vector<TensorView> views;
  views.reserve(inputs.size());
  for (const Operand& input : inputs) views.push_back(input.view.broadcast_to(result.view));
  return Parameters().walk(result.view, views);
}

Link link_of(const Node& node) {
  const auto activation = plugin::activation_of(node);
  Link link = activation ? Link::of(*activation) : Link{mapping_of(node)->function};
  link.dtype = node.output().dtype();
  return link;
}

/// Takes each as it lies, and gives the result in the order of one that it may then overwrite.
std::pair<std::vector<Operand>, Operand> take_and_give(Step& step, const std::vector<Value>& values, Value result,
                                                       const DimOrder& order) {
  std::vector<Operand> inputs;
  for (const Value value : values) {
    inputs.push_back(step.take(value));
    if (value.shape() == result.shape() && value.dtype() == result.dtype() &&
        same_layout(value.shape(), value.order(), order))
      step.visit().allow_reuse(result, value);
  }
  return {inputs, step.give(result, order)};
}

/// Adds the one user of the chain's result to it, if that is a float function of the same size and there is room.
std::optional<Node> extend_chain(Step& step, Value running, std::vector<Value>& values, std::vector<Link>& links) {
  const std::optional<Node> next = step.visit().sole_user(running);
  if (links.size() == kMostLinks || !is_float(running.dtype()) || !next || next->is_quantized() ||
      mapping_of(*next) == nullptr || !is_in_floats(*next) || next->output().shape() != running.shape())
    return {};
  const std::vector<Value> operands = operands_of(*next);
  if (operands.size() == 3) return {};
  Link link = link_of(*next);
  link.is_swapped = operands.front() != running;
  const Value other = link.is_swapped ? operands.front() : operands.back();
  link.other =
      other == running ? Link::kRunningValue : static_cast<uint32_t>(std::ranges::find(values, other) - values.begin());
  const bool is_new = other != running && link.other == values.size();
  if ((is_new && values.size() == kMostChainInputs) || !step.visit().claim(*next)) return {};
  if (is_new) values.push_back(other);
  links.push_back(link);
  return next;
}

void visit_floats(Step& step, const Node& node) {
  std::vector<Value> values = operands_of(node);
  std::vector<Link> links{link_of(node)};
  links.front().other = values.size() > 1 ? 1 : Link::kRunningValue;
  Value result = node.output();
  while (const std::optional<Node> next = extend_chain(step, result, values, links)) result = next->output();
  const auto [inputs, output] = take_and_give(step, values, result, plugin::elementwise_order(node));
  add_chain(step, inputs, links, output);
}

void visit_integers(Step& step, const Node& node) {
  const Function function = mapping_of(node)->function;
  const auto [inputs, output] = take_and_give(step, operands_of(node), node.output(), plugin::elementwise_order(node));
  const bool clamps = function == Function::kClamp;
  step.add({.shader = map_integers_shader,
            .constants = {static_cast<uint32_t>(function)},
            .inputs = inputs,
            .result = output,
            .parameters = walk_of(inputs, output)
                              .wide(clamps ? node.number_or<int64_t>("min", INT64_MIN) : 0)
                              .wide(clamps ? node.number_or<int64_t>("max", INT64_MAX) : 0),
            .groups = divide_up(output.view.element_count(), kLanes)});
}

void visit_mapping(Step& step, const Node& node) { (is_in_floats(node) ? visit_floats : visit_integers)(step, node); }

}  // namespace

void add_chain(Step& step, const std::vector<Operand>& inputs, const std::vector<Link>& links, const Operand& result) {
  std::vector<uint32_t> codes;
  std::array<Link, kMostLinks> all{};  // NOLINT(bugprone-invalid-enum-default-initialization): unread
  for (const Link& link : links) {
    all[codes.size()] = link;
    codes.push_back(static_cast<uint32_t>(link.function) | link.other << 8U | (link.is_swapped ? 1U << 16U : 0) |
                    static_cast<uint32_t>(link.dtype) << 24U);
  }
  Parameters parameters = walk_of(inputs, result);
  for (const Link& link : all) parameters.floats({link.low});
  for (const Link& link : all) parameters.floats({link.high});
  step.add({map_floats_shader, codes, inputs, result, parameters, divide_up(result.view.element_count(), kLanes)});
}

std::vector<Row> elementwise_visitors() {
  std::vector<Row> rows;
  for (const Mapping& mapping : mappings()) rows.push_back({mapping.target, mapping.dtypes, visit_mapping});
  return rows;
}

}  // namespace ferrule::vulkan
