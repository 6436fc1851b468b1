#include "core/formats/pt2/guards.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <set>

#include "core/data/check.hpp"
#include "core/formats/pt2/size_parser.hpp"
#include "core/generic/input_shapes.hpp"

namespace ferrule::core {
namespace {

/// PyTorch names an input after its parameter in lower case, so `X` and `x` cannot be told apart.
bool has_distinct_names(const RecordedCall& call) {
  std::set<std::string> names;
  for (const std::string& name : call.names) names.insert(boost::to_lower_copy(name));
  return names.size() == call.names.size();
}

/// A guard reads an input by its parameter, or after `strict=True` by its place among all the arguments' leaves.
std::map<std::string, size_t> inputs_for_guards(const ExportedProgram& program) {
  std::map<std::string, size_t> inputs;
  if (has_distinct_names(program.call)) {
    for (size_t input = 0; input < program.inputs.size(); ++input) inputs.emplace(program.inputs[input], input);
  }
  for (size_t leaf = 0, input = 0; leaf < program.call.inputs.size() && input < program.inputs.size(); ++leaf) {
    if (std::holds_alternative<TensorName>(program.call.inputs[leaf]))
      inputs.emplace(fmt::format("flat_args_{}", leaf), input++);
  }
  return inputs;
}

/// Other guards are about fixed arguments, or about how the caller's tensor lay in memory, which changes no result.
bool is_about_sizes(std::string_view guard) {
  const auto has = [&](std::string_view text) { return guard.find(text) != std::string_view::npos; };
  return (has(".size(") || has(".shape[")) && !has(".stride(") && !has(".storage_offset(");
}

/// True if it may read an input that is a free number: it does unless all that it names is one other argument.
bool may_read_a_number(const std::string& guard, const GenericGraph& graph,
                       const std::map<std::string, size_t>& inputs) {
  if (std::ranges::none_of(graph.inputs, &GenericInput::is_number)) return false;
  bool is_other = false;
  const auto note = [&](const std::string& name, int64_t /*dim*/) -> const SizeExpression& {
    is_other = !inputs.contains(name) || !graph.inputs[inputs.at(name)].is_number;
    throw Error("only the first name matters");
  };
  parse_size(guard, {[](std::string_view /*symbol*/) { return size_t{0}; }, note});
  return !is_other || guard.find("L[") != guard.rfind("L[");
}

}  // namespace

void translate_guards(Translation& translation) {
  GenericGraph& graph = translation.graph;
  if (!has_free_dims(graph)) return;
  const std::map<std::string, size_t> inputs = inputs_for_guards(translation.program);
  const auto size_of = [&](const std::string& name, int64_t dim) -> const SizeExpression& {
    check(inputs.contains(name), "there is no input {}", name);
    const SizeIds& shape = graph[graph.inputs[inputs.at(name)].tensor].shape;
    check(dim >= 0 && dim < std::ssize(shape), "the input {} has no dim {}", name, dim);
    return graph[shape[dim]];
  };
  const SizeNames names{[](std::string_view name) -> size_t { fail("a guard reads the symbol {}", name); }, size_of};
  const Symbols exported = bind_symbols(graph, graph.exported_shapes);
  for (const std::string& guard : translation.program.guards) {
    if (!is_about_sizes(guard) && !may_read_a_number(guard, graph, inputs)) continue;
    SizeExpression condition = parse_size(guard, names);
    const std::string message = "the model was exported only for inputs with " + guard;
    // Every guard held for the export's own call, so one that seems not to has been misread.
    if (!condition.is_true_at(exported)) return translation.allow_only_exported_shapes(message);
    graph.conditions.push_back({translation.size(std::move(condition)), message});
  }
}

}  // namespace ferrule::core
