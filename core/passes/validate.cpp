#include <algorithm>
#include <bit>

#include "core/data/check.hpp"
#include "core/graph/quantization.hpp"
#include "core/operators/builder.hpp"
#include "core/passes/passes.hpp"

namespace ferrule::core {
namespace {

/// Unlike ==, takes a NaN to equal itself.
bool is_same_argument(const Argument& left, const Argument& right) {
  const auto* first = std::get_if<double>(&left);
  const auto* second = std::get_if<double>(&right);
  return first != nullptr && second != nullptr ? std::bit_cast<uint64_t>(*first) == std::bit_cast<uint64_t>(*second)
                                               : left == right;
}

void validate_value(const Value& value) {
  const Shape& shape = value.type.shape;
  check(is_dtype(static_cast<int64_t>(value.type.dtype)), "has an unknown dtype");
  check_shape(shape);
  check(is_dim_order(value.order, shape.size()), "has an invalid dim order");
  if (value.constant) check(value.constant->size() == value.type.byte_count(), "has data of the wrong size");
  if (value.quantization) check_quantization(*value.quantization, value.type);
}

/// Calls the operator again in `scratch`, which has the graph's values.
void validate_spelling(Graph& scratch, Node node) {
  const Checkpoint before(scratch);
  if (node.is_quantized) {
    const auto make_real = [&](ValueId& id) {
      if (scratch[id].quantization) id = scratch.add_value("", {DType::kFloat32, scratch[id].type.shape});
    };
    for_each_input(node, make_real);
    std::ranges::for_each(node.outputs, make_real);
  }
  Builder(scratch, 0, "").call(*node.op, node.arguments);
  check(scratch.nodes.size() == 1 && scratch.nodes[0].op == node.op &&
            std::ranges::equal(scratch.nodes[0].arguments, node.arguments, is_same_argument),
        "is not in its canonical spelling");
  const auto fits = [&](ValueId made, ValueId stored) {
    return scratch[made].type == scratch[stored].type &&
           (node.op->name != kReorder || scratch[made].order == scratch[stored].order);
  };
  check(std::ranges::equal(scratch.nodes[0].outputs, node.outputs, fits), "has results that break its shape rule");
  before.roll_back();
}

}  // namespace

void validate(const Graph& graph) {
  std::vector<bool> is_defined;
  for (const Value& value : graph.values) {
    in_context("value " + value.name, [&] { validate_value(value); });
    is_defined.push_back(value.constant.has_value());
  }
  const auto define = [&](ValueId id) {
    check(index_of(id) < is_defined.size() && !is_defined[index_of(id)], "value {} is defined twice or is missing",
          index_of(id));
    is_defined[index_of(id)] = true;
  };
  const auto use = [&](ValueId id) {
    check(index_of(id) < is_defined.size() && is_defined[index_of(id)], "value {} is used before it is defined",
          index_of(id));
  };
  const auto check_border = [&](ValueId id) {
    const Value& value = graph[id];
    check(same_layout(value.type.shape, value.order, contiguous_order(value.order.size())), "{} is not in C order",
          value.name);
  };

  std::ranges::for_each(graph.inputs, define);
  std::ranges::for_each(graph.inputs, check_border);
  for (const State& state : graph.states) define(state.input);
  Graph scratch;
  scratch.values = graph.values;
  for (const Node& node : graph.nodes) {
    check(!node.outputs.empty() && node.debug_handle < graph.origins.size(), "a node has no result or no source");
    for_each_input(node, use);
    std::ranges::for_each(node.outputs, define);
    in_context(graph.describe(node), [&] { validate_spelling(scratch, node); });
  }
  for (const ValueId result : graph.results()) {
    use(result);
    check_border(result);
  }
  for (const State& state : graph.states) {
    const Value& input = graph[state.input];
    check_border(state.input);
    check(input.type == graph[state.output].type && state.initial.size() == input.type.byte_count(),
          "the state {} changes its type", input.name);
  }
  for (const auto& [input, value] : graph.input_writes) {
    check(input < graph.inputs.size() && graph[graph.inputs[input]].type == graph[value].type,
          "input {} is missing or changes its type", input);
  }
  for (const Check& entry : graph.checks)
    check(graph[entry.condition].type == TensorType{DType::kBool, {}}, "the condition of a check is no single bool");
}

}  // namespace ferrule::core
