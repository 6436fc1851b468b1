#include "host/conformance/cases.hpp"

#include <algorithm>
#include <set>

#include "core/data/check.hpp"
#include "core/graph/quantization.hpp"
#include "core/operators/promotion.hpp"
#include "host/backends/abi_graph.hpp"
#include "host/conformance/driver/protocol.hpp"
#include "host/conformance/kernel_shapes.hpp"
#include "host/conformance/recipes.hpp"

namespace ferrule::conformance {
namespace {

using core::Argument;
using core::Traced;

std::string group_name(std::string_view target, DType dtype, bool is_quantized = false) {
  return fmt::format("{}/{}{}", target, is_quantized ? "q" : "", dtype);
}

std::vector<std::string> smooth_targets(const PluginInfo& subject, DType dtype) {
  std::vector<std::string> targets;
  for (const auto& [target, dtypes, quantized_dtypes] : subject.operators) {
    const auto recipe = recipes().find(target);
    if (recipe != recipes().end() && recipe->second.is_smooth && target != core::kReorder &&
        std::ranges::count(dtypes, dtype) > 0) {
      targets.push_back(target);
    }
  }
  return targets;
}

Traced apply(CaseMaker& maker, std::string_view target, Traced first) {
  return maker.builder().call(target, recipes().find(target)->second.arguments(maker, first));
}

/// What backends claim as a chain: an addition, then an activation. Returns how many nodes it added.
int add_epilogue(CaseMaker& maker, Traced& result) {
  const int64_t kind = maker.choose().below(4);
  if (kind >= 2) result = result + maker.operand(result.shape(), Numbers::kSmall);
  if (kind % 2 == 1) {
    const char* activation =
        maker.choose().among({"aten.relu.default", "aten.hardtanh.default", "aten.clamp.default",
                              "aten.leaky_relu.default", "aten.hardswish.default", "aten.hardsigmoid.default",
                              "aten.sigmoid.default", "aten.silu.default", "aten.tanh.default", "aten.gelu.default"});
    result = apply(maker, activation, result);
  }
  return static_cast<int>(kind / 2 + kind % 2);
}

Case one_operator(CaseMaker& maker, std::string_view target, const Recipe& recipe) {
  if (!recipe.has_sharp_windows) maker.keep_out_nan();
  Traced result =
      apply(maker, target, maker.operand(maker.shape(recipe.lowest_rank, recipe.highest_rank), recipe.numbers));
  const bool is_layer =
      recipe.numbers == Numbers::kFinite && recipe.is_smooth && is_float(result.dtype()) && !maker.is_near_range();
  const int depth = 1 + (is_layer && maker.choose().flag() ? add_epilogue(maker, result) : 0);
  return std::move(maker).finish({result}, depth);
}

/// The pattern that the host offers as an integer node.
Case quantized_operator(CaseMaker& maker, std::string_view target, const Recipe& recipe) {
  // What a NaN is quantized to is undefined.
  const Numbers numbers = recipe.is_smooth ? recipe.numbers : Numbers::kPositive;
  const Traced result =
      apply(maker, target, maker.operand(maker.shape(recipe.lowest_rank, recipe.highest_rank), numbers));
  const Traced stored = is_float(result.dtype()) ? maker.quantize(result) : result;
  return std::move(maker).finish({stored}, 1);
}

std::string family_name(const KernelShape& shape) {
  return fmt::format("{}{}{}", shape.target, kShapeMark, shape.name);
}

Case large_case(CaseMaker& maker, const KernelShape& shape, bool is_quantized) {
  maker.keep_weights_constant();
  // In 16 bits the first results would overflow, and the later ones be arbitrary.
  if (shape.operators > 1 && maker.is_near_range()) maker.keep_numbers_small();
  const Traced result = shape.make(maker);
  return std::move(maker).finish({is_quantized ? maker.quantize(result) : result}, shape.operators);
}

Case many_operators(CaseMaker& maker, std::vector<std::string> targets, int most_operators) {
  // With these between, the plugin's nodes fall into several partitions.
  if (is_float(maker.dtype())) targets.insert(targets.end(), {"aten.relu.default", "aten.sin.default"});
  maker.keep_numbers_small();
  std::vector<Traced> values{maker.input(maker.shape(2, 4), Numbers::kSmall)};
  const auto recent = [&] { return values.end()[-1 - maker.choose().below(std::min<int64_t>(std::ssize(values), 3))]; };
  const auto count = static_cast<int>(maker.choose().between(1, most_operators));
  for (int node = 0; node < count; ++node) {
    const Traced first = recent();
    const Traced second = recent();
    if (maker.choose().one_in(3) && first.type() == second.type()) {
      values.push_back(maker.choose().flag() ? first * second : first + second);
      continue;
    }
    const std::string& target = targets[maker.choose().below(std::ssize(targets))];
    const Recipe& recipe = recipes().at(target);
    if (first.rank() >= recipe.lowest_rank && first.rank() <= recipe.highest_rank)
      values.push_back(apply(maker, target, first));
  }
  const Traced earlier = values[maker.choose().below(std::ssize(values))];
  return std::move(maker).finish({values.back(), earlier}, count);
}

/// Only the plugin's shape rule knows what fits, so this guesses, with few different sizes.
Case custom_operator(CaseMaker& maker, const core::Operator& op) {
  using Type = core::Parameter::Type;
  const core::Shape first = maker.shape(0, 4);
  const std::array sizes{first.empty() ? 1 : first.back(), first.size() < 2 ? 1 : first[1], maker.size()};
  const auto tensor = [&] {
    core::Shape shape = first;
    if (!maker.builder().graph().values.empty() && maker.choose().flag()) {
      shape.resize(static_cast<size_t>(maker.choose().between(0, 4)));
      for (int64_t& size : shape) size = sizes[maker.choose().below(3)];
    }
    return maker.operand(shape, Numbers::kSmall);
  };
  const auto any_argument = [&](const core::Parameter& parameter) -> Argument {
    if (parameter.default_value && !maker.choose().one_in(3)) return *parameter.default_value;
    if (parameter.is_optional && !maker.choose().flag()) return core::None{};
    switch (parameter.type) {
      case Type::kTensor:
      case Type::kOperand: return tensor();
      case Type::kTensors: return core::ValueIds{tensor(), tensor()};
      case Type::kScalar:
      case Type::kFloat: return maker.choose().among({1.0, 0.5, -2.0});
      case Type::kBool: return maker.choose().flag();
      case Type::kInt:
      case Type::kInts: return maker.choose().among({1, 0, 2});
      case Type::kFloats: return core::Floats{1.0};
      case Type::kString: return parameter.default_value.value_or("");
      case Type::kDType: return maker.dtype();
    }
    return core::None{};
  };
  std::vector<Argument> arguments;
  arguments.reserve(op.parameters.size());
  for (const core::Parameter& parameter : op.parameters) arguments.push_back(any_argument(parameter));
  const core::ValueIds results = maker.builder().call(op, arguments);
  return std::move(maker).finish(results, 1);
}

}  // namespace

std::vector<std::string> groups_of(const PluginInfo& subject) {
  std::vector<std::string> groups;
  for (const auto& [target, dtypes, quantized_dtypes] : subject.operators) {
    for (const DType dtype : dtypes) groups.push_back(group_name(target, dtype));
    for (const DType dtype : quantized_dtypes) groups.push_back(group_name(target, dtype, true));
    for (const KernelShape& shape : kernel_shapes()) {
      if (shape.target != target) continue;
      for (const DType dtype : dtypes) {
        // Large convolutions are the slowest cases to judge, so they come in one float dtype only.
        const bool is_narrow = (core::is_16_bit_float(dtype) && target != "aten.convolution.default") ||
                               (dtype == DType::kInt8 && target == core::kQuantizedLinear);
        if (dtype == DType::kFloat32 || (is_narrow && shape.operators == 1))
          groups.push_back(group_name(family_name(shape), dtype));
      }
      if (shape.operators == 1 && std::ranges::count(quantized_dtypes, DType::kInt8) > 0)
        groups.push_back(group_name(family_name(shape), DType::kInt8, true));
    }
  }
  for (const DTypeInfo& type : kDTypeTable) {
    if (!smooth_targets(subject, type.dtype).empty()) groups.push_back(group_name(kGraphTarget, type.dtype));
  }
  return groups;
}

std::string group_of(const core::Graph& graph, const core::Node& node) {
  return group_name(node.op->name, host::dtype_of(graph, node), node.is_quantized);
}

std::optional<Case> make_graph_case(DType dtype, int most_operators, Choices& choices, const PluginInfo& subject) try {
  CaseMaker maker(choices, subject, dtype);
  return many_operators(maker, smooth_targets(subject, dtype), most_operators);
} catch (const Error&) {
  return {};
}

std::optional<Case> make_case(const std::string& group, Choices& choices, const PluginInfo& subject,
                              const core::OperatorTable& custom_operators) {
  const std::string target = group.substr(0, group.rfind('/'));
  const bool is_quantized = group.substr(target.size()).starts_with("/q");
  const auto* type =
      std::ranges::find(kDTypeTable, group.substr(group.rfind('/') + (is_quantized ? 2 : 1)), &DTypeInfo::name);
  const core::Operator* op = find_operator(target, custom_operators);
  if (type == kDTypeTable.end() || (is_quantized && (!is_integer(type->dtype) || type->size > 2))) return {};
  CaseMaker maker(choices, subject, type->dtype, is_quantized);
  std::optional<Case> made;
  try {
    if (const auto shape = std::ranges::find(kernel_shapes(), target, family_name); shape != kernel_shapes().end())
      return large_case(maker, *shape, is_quantized);
    if (const auto targets = smooth_targets(subject, type->dtype); target == kGraphTarget && !targets.empty()) {
      made = many_operators(maker, targets, 8);
    } else if (recipes().contains(target)) {
      made = (is_quantized ? quantized_operator : one_operator)(maker, target, recipes().at(target));
    } else if (op != nullptr && op->kind == core::Operator::Kind::kCustom) {
      made = custom_operator(maker, *op);
    }
  } catch (const Error&) {
    return {};  // The operator's rule refused what was drawn.
  }
  if (!made) return {};

  // The host folds a node of constants, so no backend is asked to run one.
  const core::Graph& graph = made->graph;
  std::set<core::ValueId> weights;
  const auto is_constant = [&](core::ValueId id) { return graph[id].constant || weights.contains(id); };
  bool belongs = false;
  for (const core::Node& node : graph.nodes) {
    if (!node.inputs().empty() && std::ranges::all_of(node.inputs(), is_constant)) {
      if (!is_quantized || !is_dequantize(node)) return {};
      weights.insert(node.outputs.front());
    } else if (target == kGraphTarget) {
      belongs = belongs || node.op->name != core::kReorder;
    } else {
      belongs = belongs || (is_quantized ? node.op->name == target : group_of(graph, node) == group);
    }
  }
  return belongs ? made : std::nullopt;
}

}  // namespace ferrule::conformance
