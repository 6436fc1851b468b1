#include "core/formats/pt2/translation.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/data/check.hpp"
#include "core/formats/pt2/size_parser.hpp"
#include "core/generic/control.hpp"

namespace ferrule::core {

ValueId Translation::tensor(const std::string& name) {
  if (name.empty()) return kNoValue;
  const auto [entry, is_new] = tensors_.try_emplace(name, static_cast<ValueId>(graph.tensors.size()));
  if (!is_new) return entry->second;
  GenericTensor& made = graph.tensors.emplace_back(GenericTensor{.name = name, .has_type = true});
  const auto recorded = program.tensors.find(name);
  made.problem =
      recorded == program.tensors.end() ? "the graph has no record of the tensor " + name : recorded->second.problem;
  if (!made.problem.empty()) return entry->second;
  made.dtype = recorded->second.dtype;
  made.is_complex = recorded->second.is_complex;
  for (const Symbolic& number : recorded->second.shape) made.shape.push_back(size(number));
  for (const Symbolic& number : recorded->second.strides) made.strides.push_back(size(number));
  return entry->second;
}

size_t Translation::symbol(std::string_view name) {
  const auto [entry, is_new] = symbols_.try_emplace(std::string(name), graph.symbols.size());
  if (is_new) {
    const auto range = program.ranges.find(entry->first);
    graph.symbols.push_back(range == program.ranges.end() ? SymbolRange{} : range->second);
  }
  return entry->second;
}

SizeId Translation::size(const Symbolic& number) {
  const auto next = static_cast<SizeId>(graph.sizes.size());
  if (number.expression.empty()) {
    const auto [entry, is_new] = fixed_sizes_.try_emplace(std::bit_cast<uint64_t>(number.example), next);
    return is_new ? size(SizeExpression::of(number.example)) : entry->second;
  }
  const auto [entry, is_new] = expressions_.try_emplace(number.expression, next);
  if (!is_new) return entry->second;
  const auto no_input = [](const std::string& input, int64_t /*dim*/) -> const SizeExpression& {
    fail("a size reads the input {} by its name", input);
  };
  return size(parse_size(number.expression, {[&](std::string_view name) { return symbol(name); }, no_input}));
}

SizeId Translation::size(SizeExpression expression) {
  graph.sizes.push_back(std::move(expression));
  return static_cast<SizeId>(graph.sizes.size() - 1);
}

SizeId Translation::new_symbol() {
  graph.symbols.emplace_back();
  return size(SizeExpression{{{SizeFunction::kSymbol, static_cast<double>(graph.symbols.size() - 1)}}});
}

ValueId Translation::new_tensor(GenericTensor tensor) {
  graph.tensors.push_back(std::move(tensor));
  return static_cast<ValueId>(graph.tensors.size() - 1);
}

void Translation::measure(ValueId tensor, uint32_t symbol, uint32_t debug_handle) {
  graph.nodes.push_back({.op = &operator_of(Control::kMeasure),
                         .arguments = {ValueIds{tensor}, None{}, int64_t{symbol}},
                         .debug_handle = debug_handle});
}

bool Translation::follows_from_shapes(SizeId size) const {
  return std::ranges::none_of(graph[size].terms, [&](const SizeTerm& term) {
    return term.function == SizeFunction::kSymbol && static_cast<size_t>(term.number) >= input_symbols_;
  });
}

void Translation::allow_only_exported_shapes(std::string_view message) {
  if (std::exchange(is_held_to_exported_shapes_, true)) return;
  graph.conditions.push_back(
      {size(SizeExpression::of(0)), fmt::format("{}, which Ferrule cannot evaluate, so it runs only at the shapes {}",
                                                message, fmt::join(graph.exported_shapes, ", "))});
}

const Translation::Number* Translation::number_in(const ExportedArgument& argument) const {
  const auto* number = std::get_if<SymbolicArgument>(&argument);
  if (number == nullptr || number->type > Parameter::Type::kFloat) return nullptr;
  const auto found = numbers.find(number->items[0].name);
  return found == numbers.end() ? nullptr : &found->second;
}

bool Translation::reads_number(const ExportedNode& node) const {
  return std::ranges::any_of(node.arguments, [&](const auto& entry) { return number_in(entry.second) != nullptr; });
}

void Translation::set_argument(GenericNode& node, size_t position, const ExportedArgument& argument) {
  using enum Parameter::Type;
  Argument& target = node.arguments.at(position);
  std::erase_if(node.sized_arguments, [&](const SizedArgument& earlier) { return earlier.position == position; });
  if (const auto* unsupported = std::get_if<UnsupportedArgument>(&argument)) fail("{}", unsupported->problem);
  if (const auto* plain = std::get_if<Argument>(&argument)) {
    target = *plain;
  } else if (const auto* single = std::get_if<TensorName>(&argument)) {
    target = tensor(single->name);
  } else if (const auto* names = std::get_if<TensorNames>(&argument)) {
    ValueIds& tensors = target.emplace<ValueIds>();
    for (const std::string& name : *names) tensors.push_back(tensor(name));
  } else if (const Number* number = number_in(argument);
             number != nullptr && node.op->parameters[position].type == kOperand) {
    target = number->tensor;
  } else {
    const auto& [type, items] = std::get<SymbolicArgument>(argument);
    static const std::map<Parameter::Type, Argument> stand_ins{
        {kBool, false}, {kInt, int64_t{0}}, {kFloat, 0.0}, {kInts, Ints{}}, {kFloats, Floats{}}};
    target = stand_ins.at(type);
    SizedArgument& sized = node.sized_arguments.emplace_back(SizedArgument{static_cast<uint32_t>(position), {}});
    for (const Symbolic& item : items) sized.items.push_back(size(item));
  }
}

}  // namespace ferrule::core
