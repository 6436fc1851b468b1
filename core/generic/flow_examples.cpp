#include "core/generic/flow_examples.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/data/check.hpp"
#include "core/generic/input_shapes.hpp"
#include "core/generic/problems.hpp"
#include "core/generic/sizes.hpp"

namespace ferrule::core {
namespace {

double example_in(SymbolRange range) {
  return static_cast<double>(std::max(range.minimum, std::min<int64_t>(range.maximum, 2)));
}

TensorType type_of_input(const GenericGraph& border, size_t input, const Shape& shape) {
  const GenericInput& entry = border.inputs[input];
  return {border[entry.tensor].dtype, entry.is_number ? Shape{} : shape};
}

/// Goes through every block once, with types in place of tensors.
class ExampleWalk {
 public:
  ExampleWalk(const Flow& flow, const Shapes& shapes)
      : flow_(flow),
        given_(bind_symbols(flow.border, shapes)),
        symbols_(with_examples(flow.border, given_)),
        slots_(flow.slot_count) {
    Types inputs;
    for (size_t input = 0; input < shapes.size(); ++input)
      inputs.emplace_back(type_of_input(flow.border, input, shapes[input]));
    walk(flow.blocks[0], inputs);
  }

  std::vector<Variant> variants;

 private:
  using Types = std::vector<std::optional<TensorType>>;

  Types get(const Slots& slots) const {
    Types types;
    for (const Slot slot : slots) types.push_back(slots_[index_of(slot)]);
    return types;
  }

  void set(const Slots& slots, const Types& types) {
    for (size_t index = 0; index < slots.size(); ++index) {
      const std::optional<TensorType>& type = slots_[index_of(slots[index])] = types[index];
      for (const auto& [slot, symbol, dim] : flow_.measures_of(slots[index])) {
        if (type && dim >= 0 && dim < std::ssize(type->shape)) symbols_[symbol] = static_cast<double>(type->shape[dim]);
      }
    }
  }

  Types walk(const Block& block, const Types& inputs) {
    set(block.inputs, inputs);
    for (const FlowStep& step : block.steps) set(step.outputs, results_of(step));
    return get(block.outputs);
  }

  Types results_of(const FlowStep& step) {
    if (step.kind == FlowStep::Kind::kStage) return results_of_stage(step);
    Types inputs = step.kind == FlowStep::Kind::kBranch ? Types{} : get(step.inputs);
    if (step.kind != FlowStep::Kind::kScan) {
      walk(flow_.blocks[step.index], inputs);
      return walk(flow_.blocks[step.index + 1], inputs);
    }
    int64_t length = 0;
    for (std::optional<TensorType>& rows : std::span(inputs).subspan(step.carried)) {
      if (!rows || rows->shape.empty()) continue;
      length = rows->shape[0];
      rows->shape.erase(rows->shape.begin());
    }
    Types results = walk(flow_.blocks[step.index], inputs);
    for (std::optional<TensorType>& row : std::span(results).subspan(step.carried)) {
      if (row) row->shape.insert(row->shape.begin(), length);
    }
    return results;
  }

  Types results_of_stage(const FlowStep& step) {
    const Stage& stage = flow_.stages[step.index];
    Variant variant{.shapes = {}, .stage = step.index};
    set_symbols(variant, stage, symbols_);
    for (const std::optional<TensorType>& input : get(step.inputs)) {
      if (!input) return recorded_results(stage);
      variant.shapes.push_back(input->shape);
      variant.dtypes.push_back(input->dtype);
    }
    try {
      const Graph graph = specialize(flow_, variant, kHasUnsupportedOperators);
      variants.push_back(std::move(variant));
      Types results;
      for (const ValueId output : graph.outputs) results.emplace_back(graph[output].type);
      return results;
    } catch (const Error&) {
      const auto is_from_data = [&](uint32_t symbol) { return symbol != Stage::kOwnSymbol && !given_[symbol]; };
      if (std::ranges::none_of(stage.symbols, is_from_data)) throw;
      return recorded_results(stage);
    }
  }

  Types recorded_results(const Stage& stage) const {
    Symbols symbols;
    for (const uint32_t symbol : stage.symbols)
      symbols.push_back(symbol == Stage::kOwnSymbol ? std::nullopt : symbols_[symbol]);
    Sizes sizes(stage.graph, with_examples(stage.graph, symbols));
    Types results(stage.graph.outputs.size());
    for (size_t index = 0; index < results.size(); ++index) {
      try {
        if (stage.graph[stage.graph.outputs[index]].has_type)
          results[index] = sizes.type_of(stage.graph.outputs[index]);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an example may make a size negative
      }
    }
    return results;
  }

  const Flow& flow_;
  Symbols given_;
  Symbols symbols_;
  Types slots_;
};

}  // namespace

Symbols with_examples(const GenericGraph& graph, Symbols symbols) {
  for (size_t index = 0; index < symbols.size(); ++index)
    symbols[index] = symbols[index].value_or(example_in(graph.symbols[index]));
  return symbols;
}

std::vector<Variant> example_variants(const Flow& flow, const Shapes& shapes) {
  return ExampleWalk(flow, shapes).variants;
}

Graph border_graph(const Flow& flow, const Shapes& shapes) {
  const GenericGraph& border = flow.border;
  Sizes sizes(border, with_examples(border, bind_symbols(border, shapes)));
  Graph graph;
  graph.origins = border.origins;
  for (size_t input = 0; input < shapes.size(); ++input) {
    graph.inputs.push_back(
        graph.add_value(border[border.inputs[input].tensor].name, type_of_input(border, input, shapes[input])));
  }
  for (const ValueId output : border.outputs) {
    const GenericTensor& record = border[output];
    check(record.problem.empty(), "output {}: {}", record.name, record.problem);
    Shape shape = sizes.integers(record.shape);
    for (int64_t& size : shape) size = std::max<int64_t>(size, 0);
    graph.outputs.push_back(graph.add_value(record.name, {record.dtype, shape}));
  }
  for (const GenericWeight& weight : border.weights) {
    const ValueId value = graph.add_value(weight.path, weight.contents.type);
    graph.states.push_back({value, value, weight.contents.buffer});
  }
  for (const auto& [input, slot] : flow.write_backs) graph.input_writes.push_back({input, graph.inputs[input]});
  return graph;
}

std::vector<std::vector<size_t>> dims_from_data(const Flow& flow) {
  const GenericGraph& border = flow.border;
  const Symbols given = bind_symbols(border, border.exported_shapes);
  std::vector<std::vector<size_t>> all;
  for (const ValueId output : border.outputs) {
    std::vector<size_t>& dims = all.emplace_back();
    for (size_t dim = 0; dim < border[output].shape.size(); ++dim) {
      if (border[border[output].shape[dim]].first_unknown(given)) dims.push_back(dim);
    }
  }
  return all;
}

}  // namespace ferrule::core
