#include "host/inspect/error_bounds.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <unordered_map>
#include <utility>

#include "core/data/check.hpp"
#include "core/operators/builder.hpp"

namespace ferrule::host {
namespace {

using core::Argument;
using core::Node;
using core::Traced;
using core::ValueId;
/// Missing for a value that is exact.
using Bound = std::optional<Traced>;

/// How a primitive passes on the errors of its operands, and what it adds to them.
enum class Behaviour : uint8_t {
  kPicks,       ///< Each element is one of its operands'.
  kRounds,      ///< An element-wise function whose error is small beside its result.
  kHasFloor,    ///< One whose usual approximations have an error that is small only beside 1.
  kWaves,       ///< One with such a floor, which swings between -1 and 1.
  kAddsUp,      ///< A sum or an average.
  kMultiplies,  ///< A sum of products of the first two arguments.
  kMixes,       ///< Each element may depend on all, so that its error is small only beside the largest.
  kIsExact,     ///< No arithmetic on floats gives its result.
};

Behaviour behaviour_of(const Node& node) {
  using enum Behaviour;
  static const auto table = [] {
    const std::vector<std::pair<Behaviour, std::vector<std::string_view>>> rows{
        {kPicks,
         {core::kReorder, "aten.view.default", "aten.permute.default", "aten.expand.default", "aten.slice.Tensor",
          "aten.slice_scatter.default", "aten.cat.default", "aten.constant_pad_nd.default", "aten.index_select.default",
          "aten.index_copy.default", "aten.where.self", "aten.amax.default", "aten.amin.default",
          "aten.max_pool2d.default"}},
        {kRounds,
         {core::kCast, "aten.abs.default", "aten.neg.default", "aten.clamp.default", "aten.ceil.default",
          "aten.floor.default", "aten.round.default", "aten.trunc.default", "aten.add.Tensor", "aten.sub.Tensor",
          "aten.mul.Tensor", "aten.div.Tensor", "aten.fmod.Tensor", "aten.maximum.default", "aten.minimum.default",
          "aten.sqrt.default", "aten.exp.default", "aten.pow.Tensor_Tensor"}},
        {kHasFloor,
         {"aten.erf.default", "aten.expm1.default", "aten.log.default", "aten.log1p.default", "aten.sigmoid.default",
          "aten.tanh.default", "aten.atan2.default", "ferrule.special.default"}},
        {kWaves, {"aten.cos.default", "aten.sin.default"}},
        {kAddsUp,
         {"aten.sum.dim_IntList", "aten.cumsum.default", "aten.avg_pool2d.default", "aten._adaptive_avg_pool2d.default",
          "aten.index_reduce.default"}},
        {kMultiplies, {"aten.bmm.default", "aten.convolution.default"}},
        {kMixes,
         {"ferrule.fft.default", "ferrule.distances.default", "ferrule.scan.default", "ferrule.linear_algebra.default",
          "torchvision.roi_align.default", "torchvision.roi_pool.default"}},
        {kIsExact, {"aten.view.dtype", "ferrule.uniform.default"}},
    };
    std::map<std::string_view, Behaviour> by_target;
    for (const auto& [behaviour, targets] : rows) {
      for (const std::string_view target : targets) by_target.emplace(target, behaviour);
    }
    return by_target;
  }();
  const auto found = table.find(node.op->name);
  core::check(found != table.end(), "{} has no rule for its rounding error", node.op->name);
  return found->second;
}

Traced absolute(Traced x) { return x.call("aten.abs.default"); }
Traced plus(Traced x, const Bound& more) { return more ? x + *more : x; }

/// An infinity or a NaN has no rounding error, so it counts as 0.
Traced magnitude(Traced x) {
  const Traced size = absolute(x.widened());
  return size.call("aten.lt.Tensor", {std::numeric_limits<double>::infinity()})
      .call("aten.where.self", {size, size.builder().tensor_of(0.0, size.dtype())});
}

/// Between two results of one function. Equal infinities make no difference, and nor does a step out of its domain.
Traced distance(Traced one, Traced other) {
  const Traced gap = absolute(one - other);
  return gap.call("aten.eq.Tensor", {gap}).call("aten.where.self", {gap, gap.builder().tensor_of(0.0, gap.dtype())});
}

class BoundWriter {
 public:
  BoundWriter(core::Graph& graph, const Rounding& rounding, DType float32_as)
      : graph_(graph), builder_(graph, 0, "bound"), rounding_(rounding), float32_as_(float32_as) {}

  /// Appends the node, or its parts, and the bound of its result.
  void add(const Node& node, double smallest) {
    const ValueId result = node.outputs.front();
    // These subtract first and then scale. It is as usual to scale first, which rounds what is to cancel.
    if (node.op->name == "aten.batch_norm.default") loosen(std::get<ValueId>(node.argument("running_mean")));
    if (node.op->name == "aten.hardswish.default" || node.op->name == "aten.hardsigmoid.default")
      loosen(node.first_input());
    Bound bound;
    if (const std::vector<Node> parts = parts_of(node); !parts.empty()) {
      // The parts are a way to write the operator down, and a backend need not round each to 16 bits.
      for (const Node& part : parts) add(part, std::numeric_limits<float>::min());
      if (is_float(graph_[result].type.dtype)) bound = bound_of(result);
      if (node.op->name == "aten.upsample_bilinear2d.vec" && bound) bound = *bound + misplacement_of(node);
    } else {
      graph_.nodes.push_back(node);
      if (is_float(graph_[result].type.dtype)) bound = bound_of_primitive(node);
    }
    bounds_.insert_or_assign(result, bound ? Bound(*bound + smallest) : bound);
  }

  Bound bound_of(ValueId id) {
    if (const auto found = bounds_.find(id); found != bounds_.end()) return found->second;
    if (graph_[id].type.dtype != DType::kFloat32 || float32_as_ == DType::kFloat32) return {};
    // The backend begins by rounding this input or constant.
    const Traced size = magnitude(builder_[id]);
    return bounds_[id] = absolute(size.to(float32_as_).widened() - size);
  }

 private:
  using Mapping = std::function<Traced(Traced)>;

  bool is_too_large_in_parts(const Node& node, double most) const {
    const core::ValueIds inputs = node.inputs();
    const core::Shape& last = graph_[inputs.back()].type.shape;
    const auto longest = static_cast<double>(std::ranges::max(last));
    return static_cast<double>(core::element_count(graph_[inputs.front()].type.shape)) * longest > most;
  }

  std::vector<Node> parts_of(const Node& node) {
    // The parts of a long transform, or of the distances between many rows, could take far more memory than the whole.
    constexpr double kMostWork = 1 << 24;
    if (node.op->traits.may_have_parts && is_too_large_in_parts(node, kMostWork)) return {};
    const auto first = std::ssize(graph_.nodes);
    if (!builder_.decompose(node)) return {};
    std::vector<Node> parts(graph_.nodes.begin() + first, graph_.nodes.end());
    graph_.nodes.resize(first);
    parts.back().outputs = node.outputs;
    return parts;
  }

  /// Treats the value as if it had been rounded.
  void loosen(ValueId id) { bounds_[id] = plus(magnitude(builder_[id]) * rounding_.step, bound_of(id)); }

  /// The node's arguments with each float tensor mapped, for a call in float32 or float64.
  std::vector<Argument> arguments_with(Node node, const Mapping& mapping) {
    for_each_input(node, [&](ValueId& input) {
      if (is_float(graph_[input].type.dtype)) input = mapping(builder_[input]);
    });
    for (Argument& argument : node.arguments) {
      if (auto* dtype = std::get_if<DType>(&argument); dtype != nullptr && size_of(*dtype) == 2)
        *dtype = DType::kFloat32;
    }
    return node.arguments;
  }

  Traced call_with(const Node& node, const Mapping& mapping) {
    return builder_.call(node.op->name, arguments_with(node, mapping));
  }

  /// The magnitude of a term, with its own error counted in the units of a sum's.
  Traced weight_in_sum(Traced x) {
    const Bound bound = bound_of(x);
    return bound ? magnitude(x) + *bound / rounding_.sum : magnitude(x);
  }

  Bound bound_of_primitive(const Node& node) {
    const Traced result = builder_[node.outputs.front()];
    switch (behaviour_of(node)) {
      case Behaviour::kPicks: return picked(node);
      case Behaviour::kRounds: return plus(magnitude(result) * rounding_.step, passed_on(node));
      case Behaviour::kHasFloor:
      case Behaviour::kWaves: return plus((magnitude(result) + 1.0) * rounding_.sum, passed_on(node));
      case Behaviour::kAddsUp: return added_up(node);
      case Behaviour::kMultiplies: return multiplied(node);
      case Behaviour::kMixes:
        return (magnitude(result).call("aten.max.default") * rounding_.sum).expand(result.shape());
      case Behaviour::kIsExact: break;
    }
    return {};
  }

  Bound picked(Node node) {
    const core::ValueIds inputs = node.inputs();
    if (node.op->name == core::kReorder) return bound_of(inputs.front());
    if (std::ranges::none_of(inputs, [&](ValueId id) { return bound_of(id).has_value(); })) return {};
    if (node.op->name == "aten.amin.default") node.op = core::find_operator("aten.amax.default");
    if (node.op->name == "aten.constant_pad_nd.default") node.arguments.back() = 0.0;
    const Traced bound = call_with(node, [&](Traced x) {
      const Bound known = bound_of(x);
      return known ? *known : magnitude(x) * 0.0;
    });
    // A window that holds only padding gives minus infinity.
    return bound.call("aten.clamp.default", {0.0});
  }

  /// What the errors of an element-wise function's operands do to it, found by moving each operand both ways.
  Bound passed_on(const Node& node) {
    const std::vector<Argument> arguments = arguments_with(node, &Traced::widened);
    Bound total;
    for (size_t position = 0; position < arguments.size(); ++position) {
      const auto* operand = std::get_if<ValueId>(&node.arguments[position]);
      const Bound bound = operand == nullptr ? Bound() : bound_of(*operand);
      if (!bound) continue;
      // Moving an operand by less than the result's last bit would show nothing.
      if (node.op->name == "aten.add.Tensor" || node.op->name == "aten.sub.Tensor") {
        total = plus(*bound, total);
        continue;
      }
      const Traced unmoved = builder_.call(node.op->name, arguments);
      const auto change_at = [&](Traced moved) {
        std::vector<Argument> changed = arguments;
        changed[position] = moved;
        return distance(builder_.call(node.op->name, changed), unmoved);
      };
      const Traced x = builder_[std::get<ValueId>(arguments[position])];
      Traced up = change_at(x + *bound);
      // The two ends of a wide range say nothing of a wave, which can take any of its values in between.
      if (behaviour_of(node) == Behaviour::kWaves)
        up = bound->call("aten.gt.Tensor", {1.0}).call("aten.where.self", {builder_.tensor_of(2.0, up.dtype()), up});
      // The last term is NaN where the operand has no bound.
      total = plus(up.call("aten.maximum.default", {change_at(x - *bound)}) + (*bound * 0.0).to(up.dtype()), total);
    }
    return total;
  }

  Traced added_up(Node node) {
    const bool is_reduction = node.op->has_parameter("reduce");
    if (is_reduction && std::get<std::string>(node.argument("reduce")) == "prod") {
      const Traced most = call_with(node, [&](Traced x) { return magnitude(x) + weight_in_sum(x) * rounding_.sum; });
      return most - call_with(node, magnitude);
    }
    if (is_reduction) node.arguments[node.op->position_of("reduce")] = "sum";
    return absolute(call_with(node, [&](Traced x) { return weight_in_sum(x); })) * rounding_.sum;
  }

  Traced multiplied(const Node& node) {
    const Traced left = builder_[std::get<ValueId>(node.arguments[0])];
    const Traced right = builder_[std::get<ValueId>(node.arguments[1])];
    std::vector<Argument> arguments = arguments_with(node, [&](Traced x) { return weight_in_sum(x); });
    arguments[1] = magnitude(right);
    const Traced bound = builder_.call(node.op->name, arguments) * rounding_.sum;
    const Bound of_right = bound_of(right);
    if (!of_right) return bound;
    arguments[0] = plus(magnitude(left), bound_of(left));
    arguments[1] = *of_right;
    if (node.op->has_parameter("bias")) arguments[node.op->position_of("bias")] = core::None{};
    return bound + builder_.call(node.op->name, arguments);
  }

  /// A resize rounds its positions too, so a neighbour whose weight should be 0 can get a little.
  Traced misplacement_of(const Node& resize) {
    const auto neighbours = [](Traced x) {
      return x.rank() == 4 ? magnitude(x).call("aten.max_pool2d.default", {3, 1, 1}) : magnitude(x);
    };
    return call_with(resize, neighbours) * rounding_.sum;
  }

  core::Graph& graph_;
  core::Builder builder_;
  Rounding rounding_;
  DType float32_as_;
  std::unordered_map<ValueId, Bound> bounds_;
};

}  // namespace

Rounding Rounding::of(DType precision) {
  constexpr double kSmallestFloat = std::numeric_limits<float>::min();
  if (precision == DType::kFloat16) return {.step = 0x1p-10, .sum = 0x1p-10, .smallest = 0x1p-14, .result = 2e-3};
  if (precision == DType::kBFloat16) return {.step = 0x1p-7, .sum = 0x1p-7, .smallest = kSmallestFloat, .result = 1e-2};
  return {.step = 1e-6, .sum = 1e-5, .smallest = kSmallestFloat, .result = 1e-4};
}

std::vector<std::optional<ValueId>> append_error_bounds(core::Graph& graph, const Rounding& rounding,
                                                        DType float32_as) {
  BoundWriter writer(graph, rounding, float32_as);
  for (const Node& node : std::exchange(graph.nodes, {})) writer.add(node, rounding.smallest);
  std::vector<std::optional<ValueId>> bounds;
  bounds.reserve(graph.outputs.size());
  for (const ValueId output : graph.outputs) bounds.emplace_back(writer.bound_of(output));
  return bounds;
}

}  // namespace ferrule::host
