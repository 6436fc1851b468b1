#include "core/generic/specialize.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "core/operators/builder.hpp"
#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "core/generic/aliases.hpp"
#include "core/generic/complex.hpp"
#include "core/formats/pt2/numbers.hpp"
#include "core/formats/pt2/targets.hpp"

namespace ferrule::core {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kAssertNumber = "aten._assert_scalar.default";
constexpr std::string_view kConstrainRange = "aten.sym_constrain_range";

bool is_assertion(const ExportedNode& node) {
  const std::string& target = node.origin.target;
  return target == kAssertNumber || target.starts_with("aten._assert_async.") || target.starts_with(kConstrainRange);
}

/// Size arithmetic, whose results are on record, and checks of what the record says anyway.
bool makes_no_tensor(const ExportedNode& node) {
  return !node.number_output.empty() ||
         std::ranges::any_of(std::array{"_operator."sv, "math."sv, "torch.sym_"sv, "aten.sym_"sv, "aten._assert_"sv},
                             [&](std::string_view prefix) { return node.origin.target.starts_with(prefix); });
}

/// Arguments that say where a tensor is stored or which library computes it, but not what it holds.
bool is_storage_hint(std::string_view name) {
  constexpr std::array kNames{"device"sv,       "layout"sv,       "pin_memory"sv,    "memory_format"sv,
                              "non_blocking"sv, "cudnn_enable"sv, "cudnn_enabled"sv, "sparse_grad"sv};
  return std::ranges::find(kNames, name) != kNames.end();
}

TensorNames names_in(const ExportedArgument& argument) {
  if (const auto* tensor = std::get_if<TensorName>(&argument)) return {tensor->name};
  const auto* list = std::get_if<TensorNames>(&argument);
  return list != nullptr ? *list : TensorNames{};
}

/// Of a list, the one at this index.
std::string tensor_argument(const ExportedNode& node, const std::string& parameter, size_t index = 0) {
  const TensorNames names = node.arguments.contains(parameter) ? names_in(node.arguments.at(parameter)) : TensorNames{};
  check(!names.empty(), "the argument {} must be a tensor", parameter);
  return names[std::min(index, names.size() - 1)];
}

/// The parameter whose memory an operator's result may share.
const std::string& viewed_parameter(const Operator& op) {
  return op.parameters[op.aliasing == Operator::Aliasing::kIfNotSummed ? 1 : 0].name;
}

/// How many dims of an einsum's one operand go into a diagonal. Any more that its result lacks were summed.
size_t repeated_subscripts(const ExportedNode& node) {
  const auto& equation = std::get<std::string>(std::get<Argument>(node.arguments.at("equation")));
  size_t count = 0;
  for (size_t at = 0; at < std::min(equation.find('-'), equation.size()); ++at) {
    if (std::isalpha(static_cast<unsigned char>(equation[at])) != 0 && equation.find(equation[at]) < at) ++count;
  }
  return count;
}

const std::string& first_result(const ExportedNode& node) {
  check(!node.outputs.empty(), "the file records no result for it");
  return node.outputs.front();
}

std::unordered_set<std::string> used_tensors(const ExportedProgram& program) {
  std::unordered_set<std::string> used(program.outputs.begin(), program.outputs.end());
  for (const ExportedNode& node : program.nodes) {
    for (const auto& [parameter, argument] : node.arguments)
      std::ranges::move(names_in(argument), std::inserter(used, used.end()));
  }
  for (const auto* updates : {&program.buffer_updates, &program.input_updates}) {
    for (const auto& [key, name] : *updates) used.insert(name);
  }
  return used;
}

/// Stops a node whose input could not be made. The cause is on the list already.
struct MissingInput : std::exception {};

class Tracer {
 public:
  Tracer(const Source& source, Symbols symbols, const OperatorTable& custom_operators)
      : source_(source),
        program_(source.program),
        symbols_(std::move(symbols)),
        custom_operators_(custom_operators),
        used_(used_tensors(program_)) {}

  Graph run() && {
    for (const TensorNames* border : {&program_.inputs, &program_.outputs}) {
      for (const std::string& name : *border)
        check(!program_.tensor(name).is_complex, "{} is complex; let the model take and return its view_as_real", name);
    }
    for (const std::string& name : program_.inputs) {
      graph_.inputs.push_back(graph_.add_value(name, in_context("input " + name, [&] { return recorded(name); })));
      aliases_.define(name, graph_.inputs.back());
    }
    for (const auto& [name, path] : program_.weights) {
      check(source_.weights.contains(path), "the weight {} is missing", path);
      aliases_.define(name, weights_[name] = graph_.add_constant(path, source_.weights.at(path)));
    }
    for (const ExportedNode& node : program_.nodes) {
      check_interrupt();
      check_size_assertion(node);
      trace_or_list(node);
    }
    report_problems();
    Builder builder = builder_for({"output", "output", ""});
    for (const std::string& name : program_.outputs) graph_.outputs.push_back(read(name, builder));
    find_updates(builder);
    return std::move(graph_);
  }

 private:
  TensorType recorded(const std::string& name) const { return program_.tensor(name).type_at(symbols_); }
  Ints strides_of(const std::string& name) const { return integers_at(program_.tensor(name).strides, symbols_); }

  Builder builder_for(const Origin& origin) {
    graph_.origins.push_back(origin);
    return {graph_, static_cast<uint32_t>(graph_.origins.size() - 1), origin.name};
  }

  /// A weight that the model has changed is no constant, and a changed input goes back to the caller.
  void find_updates(Builder& builder) {
    const auto new_value = [&](const std::string& name, const auto& updates, const std::string& key, ValueId old) {
      if (!updates.contains(key) && !aliases_.is_written(name)) return kNoValue;
      const TensorType& type = graph_[old].type;
      return ValueId{
          builder[read(updates.contains(key) ? updates.at(key) : name, builder)].to(type.dtype).expand(type.shape)};
    };
    for (const auto& [name, input] : weights_) {
      const ValueId output = new_value(name, program_.buffer_updates, program_.weights.at(name), input);
      if (output == kNoValue) continue;
      graph_.states.push_back({input, output, std::exchange(graph_[input].constant, {}).value_or(Buffer())});
    }
    for (uint32_t index = 0; index < graph_.inputs.size(); ++index) {
      const std::string& name = program_.inputs[index];
      const ValueId value = new_value(name, program_.input_updates, name, graph_.inputs[index]);
      if (value != kNoValue) graph_.input_writes.push_back({index, value});
    }
  }

  ValueId read(const std::string& name, Builder& builder) {
    if (const auto result = uncomputed_.find(name); result != uncomputed_.end())
      fail("{} is not supported", result->second);
    if (!aliases_.contains(name) && !problems_.empty()) throw MissingInput();
    return aliases_.read(name, builder);
  }

  /// An assertion on sizes is settled here, and one on a tensor's contents is left to trace_assertion.
  void check_size_assertion(const ExportedNode& node) const try {
    if (node.origin.target != kAssertNumber || !node.arguments.contains("self") || reads_traced_number(node)) return;
    const auto* condition = std::get_if<SymbolicArgument>(&node.arguments.at("self"));
    if (condition == nullptr || condition->items.empty()) return;
    check(condition->items[0].at(symbols_) != 0, "these input shapes break the model's own check {}",
          node.origin.describe(node.origin.name));
  } catch (const UnknownSymbol&) {
    return;
  }

  void trace_assertion(const ExportedNode& node) {
    Builder builder = builder_for(node.origin);
    const auto operand = [&](const char* name) {
      return node.arguments.contains(name) ? resolve(node.arguments.at(name), true, builder) : Argument();
    };
    const auto require = [&](const Argument& condition, std::string_view message) {
      if (condition == Argument(true)) return;
      graph_.checks.push_back({builder.tensor_of(condition, DType::kBool).view({}),
                               fmt::format("the inputs break the model's own check {}: {}",
                                           node.origin.describe(node.origin.name), message)});
    };
    if (!node.origin.target.starts_with(kConstrainRange)) {
      const Argument message = operand("assert_msg");
      const auto* text = std::get_if<std::string>(&message);
      return require(operand("self"), text != nullptr ? *text : "a tensor that must not be zero is zero");
    }
    if (!reads_traced_number(node)) return;
    const bool is_size = node.origin.target.ends_with("for_size.default");
    for (const auto& [name, comparison] : {std::pair("min", "_operator.ge"), std::pair("max", "_operator.le")}) {
      Argument bound = operand(name);
      if (bound == Argument() && is_size && name == "min"sv) bound = int64_t{0};
      if (bound == Argument()) continue;
      require(call_number_operator(builder, comparison, {{"a", operand("size")}, {"b", bound}}),
              fmt::format("a number is past its {} of {}", name, number_of(bound)));
    }
  }

  void trace_or_list(const ExportedNode& node) {
    try {
      if (is_assertion(node)) return trace_assertion(node);
      if (makes_no_tensor(node)) return trace_number(node);
      return is_moving_slice(node) ? trace_node(as_narrow(node)) : trace_node(node);
    } catch (const PastLimit& error) {
      fail("node {}: {}", node.origin.describe(node.origin.name), error.what());
    } catch (const Error& error) {
      problems_[{node.origin.target, error.what()}].push_back(node.origin.describe(node.origin.name));
    } catch (const MissingInput&) {
      return;
    }
    // Stand-ins let the later nodes be checked too.
    try {
      for (const std::string& name : node.outputs) aliases_.define(name, graph_.add_value(name, recorded(name)));
    } catch (const Error&) {
      return;
    }
  }

  void report_problems() const {
    constexpr size_t kPlacesShown = 5;
    if (problems_.empty()) return;
    std::string lines;
    for (const auto& [problem, places] : problems_) {
      const size_t shown = std::min(places.size(), kPlacesShown);
      lines += fmt::format("\n  {}: {}\n    at {}", problem.first, problem.second,
                           fmt::join(std::span(places).first(shown), ", "));
      if (shown < places.size()) lines += fmt::format(" and {} more", places.size() - shown);
    }
    fail("the model has unsupported operators:{}", lines);
  }

  /// Whether the argument is a number from a tensor's contents. Those are traced as 0-d tensors.
  bool is_traced_number(const ExportedArgument& argument) const {
    const auto* number = std::get_if<SymbolicArgument>(&argument);
    return number != nullptr && number->type <= Parameter::Type::kFloat && numbers_.contains(number->items[0].name);
  }

  bool reads_traced_number(const ExportedNode& node) const {
    return std::ranges::any_of(node.arguments, [&](const auto& entry) { return is_traced_number(entry.second); });
  }

  bool reads_squeezed(const ExportedNode& node) const {
    const auto is_squeezed = [&](const std::string& name) { return squeezed_.contains(name); };
    return !squeezed_.empty() && std::ranges::any_of(node.arguments, [&](const auto& entry) {
      return std::ranges::any_of(names_in(entry.second), is_squeezed);
    });
  }

  /// A decomposition writes `narrow(dim, position.item(), length)` as a slice, whose length only the record tells.
  bool is_moving_slice(const ExportedNode& node) const {
    return (node.origin.target == "aten.slice.Tensor" || node.origin.target == "aten.slice_scatter.default") &&
           node.arguments.contains("dim") && node.arguments.contains("start") &&
           is_traced_number(node.arguments.at("start"));
  }

  ExportedNode as_narrow(ExportedNode node) const {
    const bool reads = node.origin.target == "aten.slice.Tensor";
    node.origin.target = reads ? "aten.narrow.default" : "ferrule.narrow_scatter.default";
    node.arguments.erase("end");
    const auto* dim = std::get_if<int64_t>(std::get_if<Argument>(&node.arguments.at("dim")));
    if (reads && dim != nullptr) {
      const Shape shape = recorded(first_result(node)).shape;
      check(!shape.empty(), "cannot slice a 0-d tensor");
      node.arguments["length"] = Argument(shape[wrap_dim(*dim, std::ssize(shape))]);
    }
    return node;
  }

  void trace_number(const ExportedNode& node) {
    const std::string& target = node.origin.target;
    if (target == "aten.item.default" || target == "aten._local_scalar_dense.default") {
      Builder builder = builder_for(node.origin);
      numbers_[node.number_output] = as_number(builder[read(tensor_argument(node, "self"), builder)]);
    } else if (is_number_operator(target) && reads_traced_number(node)) {
      Builder builder = builder_for(node.origin);
      std::map<std::string, Argument> operands;
      try {
        for (const auto& [name, argument] : node.arguments) operands[name] = resolve(argument, true, builder);
      } catch (const UnknownSymbol&) {
        return;  // Whatever needs the result is refused in its turn.
      }
      numbers_[node.number_output] = call_number_operator(builder, target, operands);
    } else if (target == "aten.sym_size.int") {
      check(!reads_squeezed(node), "reads a size of a tensor from which a squeeze dropped a free dim of 1");
    }
  }

  Argument resolve(const SymbolicArgument& argument) const {
    using enum Parameter::Type;
    if (argument.type == kInts) return integers_at(argument.items, symbols_);
    Floats numbers;
    for (const Symbolic& item : argument.items) numbers.push_back(item.at(symbols_));
    if (argument.type == kFloats) return numbers;
    if (argument.type == kBool) return numbers[0] != 0;
    return argument.type == kInt ? Argument(nearest_integer(numbers[0])) : numbers[0];
  }

  Argument resolve(const ExportedArgument& argument, bool takes_traced_number, Builder& builder) {
    if (const auto* unsupported = std::get_if<UnsupportedArgument>(&argument)) fail("{}", unsupported->problem);
    if (const auto* tensor = std::get_if<TensorName>(&argument)) return read(tensor->name, builder);
    if (const auto* number = std::get_if<SymbolicArgument>(&argument))
      return takes_traced_number && is_traced_number(argument) ? numbers_.at(number->items[0].name) : resolve(*number);
    if (const auto* names = std::get_if<TensorNames>(&argument)) {
      ValueIds values;
      for (const std::string& name : *names) values.push_back(name.empty() ? kNoValue : read(name, builder));
      return values;
    }
    return std::get<Argument>(argument);
  }

  std::vector<Argument> bind(const ExportedNode& node, const Target& target, Builder& builder) {
    const Operator& op = *target.op;
    std::vector<Argument> arguments;
    arguments.reserve(op.parameters.size());
    for (const Parameter& parameter : op.parameters) arguments.push_back(parameter.default_value.value_or(None{}));
    for (const auto& [name, argument] : node.arguments) {
      if (!op.has_parameter(name) && (is_storage_hint(name) || name == "out")) continue;
      // The in-place form calls its first argument self, whatever the pure one does.
      const size_t position = name == target.written_argument ? 0 : op.position_of(name);
      arguments.at(position) = resolve(argument, op.parameters.at(position).type == Parameter::Type::kOperand, builder);
    }
    if (op.has_parameter("self_stride")) {
      const std::string self = tensor_argument(node, "self");
      arguments[op.position_of("self_stride")] = strides_of(self);
      arguments[op.position_of("self_offset")] = nearest_integer(program_.tensor(self).storage_offset.at(symbols_));
    }
    return arguments;
  }

  /// PyTorch decides this by strides, so the recorded ones tell what it did.
  bool shares_storage(const ExportedNode& node, const Operator& op, const std::string& result) const {
    if (op.aliasing == Operator::Aliasing::kNever) return false;
    if (op.aliasing == Operator::Aliasing::kAlways) return true;
    const std::string self = tensor_argument(node, viewed_parameter(op));
    if (op.aliasing == Operator::Aliasing::kIfNotSummed) {
      return names_in(node.arguments.at("tensors")).size() == 1 &&
             recorded(result).shape.size() + repeated_subscripts(node) == recorded(self).shape.size();
    }
    if (op.aliasing == Operator::Aliasing::kIfViewable) {
      return is_contiguous(recorded(self).shape, strides_of(self)) ||
             !is_contiguous(recorded(result).shape, strides_of(result));
    }
    const auto copy = node.arguments.find("copy");
    const auto* flag = copy == node.arguments.end() ? nullptr : std::get_if<Argument>(&copy->second);
    return recorded(self) == recorded(result) && strides_of(self) == strides_of(result) &&
           program_.tensor(self).is_on_cpu == program_.tensor(result).is_on_cpu &&
           (flag == nullptr || *flag == Argument(false));
  }

  /// The graph does not hold the casts that autocast makes. Where an operator cannot give the recorded dtype without
  /// them, they were there.
  ValueIds call_in_autocast(const ExportedNode& node, Node call, Builder& builder) {
    const DType dtype = recorded(first_result(node)).dtype;
    try {
      ValueIds results = builder.call(*call.op, call.arguments);
      if (builder[results.at(0)].dtype() == dtype) return results;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): if the dtypes were not the cause, it comes again
    }
    for_each_input(call, [&](ValueId& input) {
      if (input != kNoValue && is_float(graph_[input].type.dtype)) input = builder[input].to(dtype);
    });
    return builder.call(*call.op, call.arguments);
  }

  /// Which of the node's tensors are complex, in the operator's order.
  std::vector<bool> complex_inputs(const ExportedNode& node, const Operator& op) const {
    std::vector<bool> flags;
    for (const Parameter& parameter : op.parameters) {
      if (!node.arguments.contains(parameter.name)) continue;
      const ExportedArgument& argument = node.arguments.at(parameter.name);
      if (is_traced_number(argument) && parameter.type == Parameter::Type::kOperand) flags.push_back(false);
      for (const std::string& name : names_in(argument)) {
        if (!name.empty()) flags.push_back(program_.tensor(name).is_complex);
      }
    }
    return flags;
  }

  void trace_node(const ExportedNode& node) {
    const Target target = find_target(node.origin.target, custom_operators_);
    const Operator& op = *target.op;
    Builder builder = builder_for(node.origin);
    builder.wants_all_results = std::ranges::any_of(node.outputs | std::views::drop(1),
                                                    [&](const std::string& name) { return used_.contains(name); });
    Node call{&op, bind(node, target, builder), {}};
    const size_t first_node = graph_.nodes.size();

    const std::vector<bool> is_complex = complex_inputs(node, op);
    const bool takes_complex = std::ranges::count(is_complex, true) > 0;
    const bool knows_complex = op.has_parameter("is_complex");
    const bool gives_complex =
        !node.outputs.empty() && !node.outputs[0].empty() && program_.tensor(node.outputs[0]).is_complex;
    const bool goes_by_parts = !knows_complex && (takes_complex || gives_complex);
    if (knows_complex) call.arguments[op.position_of("is_complex")] = takes_complex;
    ValueIds results;
    if (goes_by_parts) {
      check(target.written_argument.empty(), "is not supported on complex tensors");
      results = call_on_complex(builder, call, is_complex);
    } else {
      results = node.is_autocast && !node.outputs.empty() ? call_in_autocast(node, call, builder)
                                                          : builder.call(op, call.arguments);
    }
    // Numbers among the results have no name here.
    while (results.size() > node.outputs.size() && results.back() == kNoValue) results.pop_back();
    check(results.size() == node.outputs.size(), "gives {} results, but the file records {}", results.size(),
          node.outputs.size());
    if (results.empty()) return;
    // A number promotes less than the 0-d tensor that stands for it.
    if (reads_traced_number(node)) results[0] = builder[results[0]].to(recorded(node.outputs[0]).dtype);
    builder.name_result(results[0]);

    for (size_t index = 0; index < results.size(); ++index) {
      const std::string& name = node.outputs[index];
      if (name.empty()) continue;
      if (results[index] == kNoValue) {
        uncomputed_[name] = fmt::format("using result {} of {}", index + 1, op.name);
        continue;
      }
      if ((op.name.starts_with("aten.squeeze.") || reads_squeezed(node)) &&
          graph_[results[index]].type.shape != recorded(name).shape)
        squeezed_.insert(name);
      // An in-place view, such as unsqueeze_, changes no element.
      const bool is_in_place = !target.written_argument.empty();
      if (is_in_place && op.aliasing == Operator::Aliasing::kNever) {
        write(tensor_argument(node, target.written_argument), name, builder[results[index]]);
        continue;
      }
      const Traced value = checked(builder[results[index]], name, index);
      aliases_.define(name, value);
      if (target.is_copy_of_view || !shares_storage(node, op, name)) continue;
      const std::string base = tensor_argument(node, is_in_place ? "self" : viewed_parameter(op), index);
      if (goes_by_parts) {
        aliases_.freeze(name);
        aliases_.freeze(base);
      } else {
        aliases_.define_view(name, base, value, graph_, first_node);
      }
    }
  }

  /// `result` is the name under which an in-place operator returns its target.
  void write(const std::string& target, const std::string& result, Traced value) {
    const TensorType type = value.builder()[read(target, value.builder())].type();
    if (squeezed_.contains(target)) squeezed_.insert(result);
    value = checked(value.to(type.dtype).expand(type.shape), result, 0);
    aliases_.write(target, value, value.builder());
    aliases_.define_view(result, target, value, graph_, graph_.nodes.size());
  }

  /// The precision of a norm's statistics, which come after its result, depends on the device.
  Traced checked(Traced value, const std::string& name, size_t index) const {
    TensorType expected = recorded(name);
    if (squeezed_.contains(name)) expected.shape = value.shape();
    if (index > 0 && is_float(value.dtype()) && is_float(expected.dtype)) value = value.to(expected.dtype);
    if (value.type() != expected)
      fail("Ferrule makes this {}, but PyTorch recorded {}", value.type().to_string(), expected.to_string());
    return value;
  }

  const Source& source_;
  const ExportedProgram& program_;
  Symbols symbols_;
  const OperatorTable& custom_operators_;
  std::unordered_set<std::string> used_;
  Graph graph_;
  Aliases aliases_;
  std::map<std::string, ValueId> weights_;
  std::map<std::string, ValueId> numbers_;
  /// The record assumes that no free dim is 1. If one is, a squeeze drops it, and these tensors have other shapes.
  std::unordered_set<std::string> squeezed_;
  std::map<std::string, std::string> uncomputed_;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> problems_;  ///< nodes, by target and reason
};

}  // namespace

Graph trace(const Source& source, const Shapes& shapes, const OperatorTable& custom_operators) {
  return Tracer(source, bind_symbols(source.program, shapes), custom_operators).run();
}

}  // namespace ferrule::core
