#include "core/generic/lineage.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/data/check.hpp"
#include "core/generic/control.hpp"
#include "core/generic/input_shapes.hpp"
#include "core/generic/sizes.hpp"

namespace ferrule::core {
namespace {

/// An alias and the result of a write in place are second names for a tensor. Replaces them with the first.
void use_first_names(GenericGraph& graph) {
  ValueIds first_names(graph.tensors.size(), kNoValue);
  const auto rename = [&](ValueId& tensor) {
    if (tensor == kNoValue || first_names[index_of(tensor)] == kNoValue) return;
    const bool has_size_readers = graph[tensor].has_size_readers;
    tensor = first_names[index_of(tensor)];
    if (has_size_readers) graph.tensors[index_of(tensor)].has_size_readers = true;
  };
  std::vector<GenericNode> kept;
  for (GenericNode& node : graph.nodes) {
    for_each_input(node, rename);
    std::ranges::for_each(node.bases, rename);
    rename(node.written);
    const ValueId result = node.outputs.size() == 1 ? node.outputs[0] : kNoValue;
    // One whose record has other symbols stays, as it defines those.
    const bool is_alias = node.op->name == "aten.alias.default" && node.sharing == Sharing::kAlways &&
                          result != kNoValue && graph[result].shape == graph[node.bases[0]].shape;
    if (result != kNoValue) first_names[index_of(result)] = is_alias ? node.bases[0] : node.written;
    if (!is_alias) kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
  std::ranges::for_each(graph.outputs, rename);
  for (GenericInput& input : graph.inputs) rename(input.update);
  for (GenericWeight& weight : graph.weights) rename(weight.update);
}

/// The export has traced one behaviour for all sizes above 1, so any such sizes tell it.
void settle_sharing(GenericGraph& graph, Symbols symbols) {
  constexpr int64_t kUsualSize = 12;
  for (size_t index = 0; index < symbols.size(); ++index) {
    const auto [minimum, maximum] = graph.symbols[index];
    symbols[index] = symbols[index].value_or(static_cast<double>(std::max(minimum, std::min(maximum, kUsualSize))));
  }
  Sizes sizes(graph, std::move(symbols));
  for (GenericNode& node : graph.nodes) {
    if (node.sharing <= Sharing::kAlways) continue;
    const bool shares =
        node.outputs[0] != kNoValue && sizes.shares_storage(node.sharing, node.bases[0], node.outputs[0]);
    node.sharing = shares ? Sharing::kAlways : Sharing::kNever;
  }
}

}  // namespace

Lineage::Lineage(GenericGraph& graph) : facts_(graph.tensors.size()) {
  const Symbols given = bind_symbols(graph, graph.exported_shapes);
  use_first_names(graph);
  settle_sharing(graph, given);
  find_roots(graph);
  find_constants(graph, given);
}

void Lineage::find_roots(GenericGraph& graph) {
  const auto define = [&](ValueId tensor, const Facts& facts) {
    check(root_of(tensor) == kNoValue, "the graph defines {} twice", graph[tensor].name);
    facts_[index_of(tensor)] = facts;
  };
  const auto use = [&](ValueId tensor) {
    check(tensor == kNoValue || root_of(tensor) != kNoValue, "the graph uses {} before it is defined",
          tensor == kNoValue ? "" : graph[tensor].name);
  };
  for (const GenericInput& input : graph.inputs) define(input.tensor, {input.tensor});
  for (size_t index = 0; index < graph.weights.size(); ++index)
    define(graph.weights[index].tensor, {.root = graph.weights[index].tensor, .weight = index});
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const GenericNode& node = graph.nodes[index];
    for_each_input(node, use);
    std::ranges::for_each(node.bases, use);
    use(node.written);
    if (node.written != kNoValue) facts_[index_of(root_of(node.written))].is_written = true;
    for (size_t place = 0; place < node.outputs.size(); ++place) {
      const ValueId output = node.outputs[place];
      if (output == kNoValue) continue;
      const bool is_view = node.sharing == Sharing::kAlways;
      define(output, {is_view ? root_of(node.bases[std::min(place, node.bases.size() - 1)]) : output, index});
    }
  }
  std::ranges::for_each(graph.outputs, use);
  for (const GenericInput& input : graph.inputs) use(input.update);
  for (const GenericWeight& weight : graph.weights) use(weight.update);
}

void Lineage::find_constants(const GenericGraph& graph, const Symbols& given) {
  std::set<ValueId> conditions;
  for (const Check& entry : graph.checks) conditions.insert(entry.condition);
  for (const GenericWeight& weight : graph.weights)
    facts_[index_of(weight.tensor)].is_constant = weight.update == kNoValue && !is_written(weight.tensor);
  for (const GenericNode& node : graph.nodes) {
    bool is_fixed =
        !control_of(node.op) && node.written == kNoValue &&
        std::ranges::all_of(symbols_in(graph, node), [&](uint32_t symbol) { return given[symbol].has_value(); });
    for_each_input(node, [&](ValueId input) { is_fixed = is_fixed && (input == kNoValue || is_constant(input)); });
    // A check must be made where it stands, whether or not anything reads it.
    for (const ValueId output : node.outputs)
      is_fixed = is_fixed && (output == kNoValue || (!is_written(output) && !conditions.contains(output)));
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) facts_[index_of(output)].is_constant = is_fixed;
    }
  }
}

std::vector<uint32_t> symbols_in(const GenericGraph& graph, const GenericNode& node) {
  std::vector<uint32_t> symbols;
  const auto add = [&](const SizeIds& sizes) {
    for (const SizeId size : sizes) {
      for (const auto& [function, number] : graph[size].terms) {
        if (function == SizeFunction::kSymbol) symbols.push_back(static_cast<uint32_t>(number));
      }
    }
  };
  const auto add_shape = [&](ValueId tensor) {
    if (tensor != kNoValue) add(graph[tensor].shape);
  };
  for (const SizedArgument& argument : node.sized_arguments) add(argument.items);
  for_each_input(node, add_shape);
  std::ranges::for_each(node.outputs, add_shape);
  return symbols;
}

}  // namespace ferrule::core
