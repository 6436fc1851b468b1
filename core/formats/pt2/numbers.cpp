// The authority on which operators a file can hold is _SYM_OPS in torch/_export/serde/serialize.py.
#include "core/formats/pt2/numbers.hpp"

#include <algorithm>
#include <array>

#include "core/data/check.hpp"
#include "core/operators/builder.hpp"

namespace ferrule::core {
namespace {

struct NumberOperator {
  enum class Gives : uint8_t { kSame, kFloat, kInteger, kBool };

  std::string_view name;
  std::string_view target;
  Gives gives = Gives::kSame;
};

constexpr std::string_view kChoice = "torch.sym_ite";
constexpr std::string_view kAssertNumber = "aten._assert_scalar.default";
constexpr std::string_view kAssertTensor = "aten._assert_async.";
constexpr std::string_view kConstrainRange = "aten.sym_constrain_range";

constexpr auto kNumberOperators = std::to_array<NumberOperator>({
    {"_operator.add", "aten.add.Tensor"},
    {"_operator.and_", "aten.bitwise_and.Tensor"},
    {"_operator.eq", "aten.eq.Tensor", NumberOperator::Gives::kBool},
    {"_operator.floordiv", "aten.floor_divide.default"},
    {"_operator.ge", "aten.ge.Tensor", NumberOperator::Gives::kBool},
    {"_operator.gt", "aten.gt.Tensor", NumberOperator::Gives::kBool},
    {"_operator.le", "aten.le.Tensor", NumberOperator::Gives::kBool},
    {"_operator.lshift", "aten.bitwise_left_shift.Tensor"},
    {"_operator.lt", "aten.lt.Tensor", NumberOperator::Gives::kBool},
    {"_operator.mod", "aten.remainder.Tensor"},
    {"_operator.mul", "aten.mul.Tensor"},
    {"_operator.ne", "aten.ne.Tensor", NumberOperator::Gives::kBool},
    {"_operator.neg", "aten.neg.default"},
    {"_operator.or_", "aten.bitwise_or.Tensor"},
    {"_operator.pos", "aten.alias.default"},
    {"_operator.pow", "aten.pow.Tensor_Tensor"},
    {"_operator.rshift", "aten.bitwise_right_shift.Tensor"},
    {"_operator.sub", "aten.sub.Tensor"},
    {"_operator.truediv", "aten.div.Tensor", NumberOperator::Gives::kFloat},
    {"math.trunc", "aten.alias.default", NumberOperator::Gives::kInteger},
    {"torch._sym_sqrt", "aten.sqrt.default", NumberOperator::Gives::kFloat},
    {"torch.sym_float", "aten.alias.default", NumberOperator::Gives::kFloat},
    {"torch.sym_int", "aten.alias.default", NumberOperator::Gives::kInteger},
    {kChoice, "aten.where.self"},
    {"torch.sym_max", "aten.maximum.default"},
    {"torch.sym_min", "aten.minimum.default"},
    {"torch.sym_not", "aten.logical_not.default", NumberOperator::Gives::kBool},
    {"torch.sym_sqrt", "aten.sqrt.default", NumberOperator::Gives::kFloat},
});

const NumberOperator* find_number_operator(std::string_view name) {
  const auto* found = std::ranges::find(kNumberOperators, name, &NumberOperator::name);
  return found == kNumberOperators.end() ? nullptr : found;
}

/// Appends the calls that stand for one node of the export.
class NumberCalls {
 public:
  using Number = Translation::Number;

  NumberCalls(Translation& translation, const ExportedNode& node)
      : out_(translation), node_(node), debug_handle_(translation.graph.origins.add(node.origin)) {}

  /// The tensor's one element, in the width that Python gives it.
  Number item(const std::string& name) {
    const DType dtype = is_float(out_.program.tensor(name).dtype) ? DType::kFloat64 : DType::kInt64;
    const ValueId tensor = call(kCast, {call("aten.view.default", {out_.tensor(name), Ints{}}), dtype});
    const auto* record = std::get_if<SymbolicArgument>(&node_.number);
    if (record != nullptr && record->items.size() == 1) {
      const SizeId size = out_.size(record->items[0]);
      if (const auto symbol = out_.graph[size].as_symbol()) out_.measure(tensor, *symbol, debug_handle_);
    }
    return {tensor, dtype};
  }

  /// The operands are in the order of their names.
  Number apply(const NumberOperator& op, const std::vector<ExportedArgument>& operands) {
    using enum NumberOperator::Gives;
    // Left to PyTorch's promotion, a float and an integer would give float32.
    const bool is_real =
        op.gives == kFloat || std::ranges::any_of(operands, [&](const auto& x) { return is_real_number(x); });
    const DType dtype = is_real ? DType::kFloat64 : DType::kInt64;
    std::vector<Argument> arguments;
    if (op.name == kChoice) {
      // By their names, the condition is first and the value for false is second.
      check(operands.size() == 3, "needs a condition and two numbers");
      arguments = {as_tensor(operands[0], DType::kBool), as_tensor(operands[2], dtype), as_tensor(operands[1], dtype)};
    } else {
      for (const ExportedArgument& operand : operands) arguments.emplace_back(as_tensor(operand, dtype));
    }
    const ValueId result = call(op.target, std::move(arguments));
    if (op.gives == kInteger) return {call(kCast, {result, DType::kInt64}), DType::kInt64};
    return {result, op.gives == kBool ? DType::kBool : dtype};
  }

  ValueId as_tensor(const ExportedArgument& operand, DType dtype) {
    if (const Number* number = out_.number_in(operand)) return call(kCast, {number->tensor, dtype});
    if (const auto* tensor = std::get_if<TensorName>(&operand)) return call(kCast, {out_.tensor(tensor->name), dtype});
    const ValueId result = call("aten.scalar_tensor.default", {0, dtype});
    out_.set_argument(out_.graph.nodes.back(), 0, operand);
    return result;
  }

  void require(ValueId condition, std::string_view message) {
    out_.graph.checks.push_back({call("aten.view.default", {condition, Ints{}}),
                                 fmt::format("the inputs break the model's own check {}: {}",
                                             node_.origin.describe(node_.origin.name), message)});
  }

 private:
  bool is_real_number(const ExportedArgument& operand) const {
    if (const Number* number = out_.number_in(operand)) return is_float(number->dtype);
    if (const auto* size = std::get_if<SymbolicArgument>(&operand)) return size->type == Parameter::Type::kFloat;
    return std::get_if<double>(std::get_if<Argument>(&operand)) != nullptr;
  }

  ValueId call(std::string_view target, std::vector<Argument> given) {
    GenericGraph& graph = out_.graph;
    const Operator& op = *find_operator(target);
    check(given.size() <= op.parameters.size(), "has too many operands");
    std::vector<Argument> arguments = op.default_arguments();
    std::ranges::move(given, arguments.begin());
    const ValueId result = out_.new_tensor({node_.origin.name});
    graph.nodes.push_back(
        {.op = &op, .arguments = std::move(arguments), .outputs = {result}, .debug_handle = debug_handle_});
    return result;
  }

  Translation& out_;
  const ExportedNode& node_;
  uint32_t debug_handle_;
};

ExportedArgument argument_or_none(const ExportedNode& node, const char* name) {
  return node.arguments.contains(name) ? node.arguments.at(name) : ExportedArgument();
}

/// True for `count >= 2`, where eager PyTorch makes no such check.
bool is_assumed_bound(const Translation& out, const SizeExpression& condition) {
  const std::vector<SizeTerm>& terms = condition.terms;
  return terms.size() == 3 && terms[0].function == SizeFunction::kSymbol &&
         out.unbounded_counts.contains(static_cast<uint32_t>(terms[0].number)) &&
         terms[1].function == SizeFunction::kNumber && terms[1].number == 2 &&
         terms[2].function == SizeFunction::kAtLeast;
}

void translate_assertion(Translation& out, const ExportedNode& node) {
  const ExportedArgument condition = argument_or_none(node, "self");
  if (const auto* plain = std::get_if<Argument>(&condition); plain != nullptr && *plain == Argument(true)) return;
  const auto* sized = std::get_if<SymbolicArgument>(&condition);
  if (sized != nullptr && sized->items.size() == 1 && out.number_in(condition) == nullptr) {
    const SizeId holds = out.size(sized->items[0]);
    const std::string name = node.origin.describe(node.origin.name);
    if (!out.graph[holds].problem.empty()) return out.allow_only_exported_shapes("the model has the check " + name);
    if (is_assumed_bound(out, out.graph[holds])) return;
    if (out.follows_from_shapes(holds) && out.open_blocks == 0)
      return out.graph.conditions.push_back({holds, "these input shapes break the model's own check " + name});
  }
  const ExportedArgument message = argument_or_none(node, "assert_msg");
  const auto* text = std::get_if<std::string>(std::get_if<Argument>(&message));
  NumberCalls calls(out, node);
  calls.require(calls.as_tensor(condition, DType::kBool),
                text != nullptr ? *text : "a tensor that must not be zero is zero");
}

void translate_range(Translation& out, const ExportedNode& node) {
  NumberCalls calls(out, node);
  for (const auto& [name, comparison] : {std::pair("min", "_operator.ge"), std::pair("max", "_operator.le")}) {
    const ExportedArgument given = argument_or_none(node, name);
    check(std::holds_alternative<Argument>(given), "its bounds must be fixed");
    Argument bound = std::get<Argument>(given);
    const bool is_lowest_size = node.origin.target.ends_with("for_size.default") && name == std::string_view("min");
    if (bound == Argument() && is_lowest_size) bound = int64_t{0};
    if (bound == Argument()) continue;
    calls.require(calls.apply(*find_number_operator(comparison), {argument_or_none(node, "size"), bound}).tensor,
                  fmt::format("a number is past its {} of {}", name, number_of(bound)));
  }
}

void translate_arithmetic(Translation& out, const ExportedNode& node, const NumberOperator& op) {
  std::vector<ExportedArgument> operands;
  operands.reserve(node.arguments.size());
  for (const auto& [name, operand] : node.arguments) operands.push_back(operand);
  out.numbers.insert_or_assign(node.number_output, NumberCalls(out, node).apply(op, operands));
}

}  // namespace

bool is_about_numbers(const ExportedNode& node) {
  constexpr std::array kPrefixes{"_operator.", "math.", "torch.sym_", "aten.sym_", "aten._assert_"};
  return !node.number_output.empty() ||
         std::ranges::any_of(kPrefixes, [&](const char* prefix) { return node.origin.target.starts_with(prefix); });
}

ValueId flag_of(Translation& translation, const ExportedNode& node) {
  return NumberCalls(translation, node).as_tensor(node.arguments.at("flag"), DType::kBool);
}

void add_number_outputs(ExportedProgram& program) {
  std::set<std::string> input_sizes{""};
  for (const std::string& input : program.inputs) {
    if (program.number_inputs.contains(input)) continue;
    for (const Symbolic& size : program.tensor(input).shape) input_sizes.insert(size.expression);
  }
  for (const ExportedArgument& output : program.call.outputs) {
    using enum Parameter::Type;
    const auto* number = std::get_if<SymbolicArgument>(&output);
    if (number == nullptr || number->type > kFloat || input_sizes.contains(number->items[0].expression)) continue;
    if (!program.number_outputs.emplace(number->items[0].name, program.outputs.size()).second) continue;
    const DType dtype = number->type == kBool ? DType::kBool : number->type == kInt ? DType::kInt64 : DType::kFloat64;
    const std::string& name = program.outputs.emplace_back(number->items[0].name + ".number");
    program.tensors[name].dtype = dtype;
    program.nodes.push_back(
        {{name, "aten.scalar_tensor.default", ""}, {{"s", output}, {"dtype", Argument(dtype)}}, {name}});
  }
}

void translate_numbers(Translation& translation, const ExportedNode& node) {
  const std::string& target = node.origin.target;
  if (target == kAssertNumber || target.starts_with(kAssertTensor)) {
    translate_assertion(translation, node);
  } else if (target == "aten.item.default" || target == "aten._local_scalar_dense.default") {
    translation.numbers.insert_or_assign(node.number_output,
                                         NumberCalls(translation, node).item(node.tensor_names("self").front()));
  } else if (target == "aten.sym_size.int") {
    const ValueId measured = translation.tensor(node.tensor_names("self").front());
    if (measured != kNoValue) translation.graph.tensors[index_of(measured)].has_size_readers = true;
  } else if (target.starts_with(kConstrainRange) && translation.reads_number(node)) {
    translate_range(translation, node);
  } else if (const NumberOperator* op = find_number_operator(target); op != nullptr && translation.reads_number(node)) {
    translate_arithmetic(translation, node, *op);
  }
}

}  // namespace ferrule::core
