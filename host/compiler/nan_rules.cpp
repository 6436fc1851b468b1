#include "host/compiler/nan_rules.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "core/data/check.hpp"
#include "core/graph/operator.hpp"
#include "core/graph/uses.hpp"

namespace ferrule::host {
namespace {

using core::ValueId;

bool reads_floats(const core::Graph& graph, const core::Node& node) {
  return std::ranges::any_of(node.inputs(), [&](ValueId input) { return is_float(graph[input].type.dtype); });
}

/// It goes by what the model wrote, because many decompositions compare a number with itself only to pass a NaN on.
bool tests_for_nan(const core::Graph& graph, const core::Node& node) {
  const auto comes_from = [&](std::string_view prefix) {
    return graph.origins[node.debug_handle].target.starts_with(prefix);
  };
  if (std::ranges::any_of(std::array{"aten.isnan", "aten.isfinite", "aten.nan", "aten.fmax", "aten.fmin"}, comes_from))
    return true;
  if (std::ranges::none_of(std::array{"aten.ne.", "aten.eq.", "aten.isclose"}, comes_from)) return false;
  const core::ValueIds inputs = node.inputs();
  return inputs.size() == 2 && inputs[0] == inputs[1];
}

}  // namespace

NanRules::NanRules(const core::Graph& graph) {
  std::vector<std::pair<const core::Node*, uint32_t>> pending;
  for (const core::Node& node : graph.nodes) {
    if (tests_for_nan(graph, node)) pending.emplace_back(&node, node.debug_handle);
  }
  if (pending.empty()) return;

  const core::Uses uses(graph);
  // What a state holds was computed in the call before.
  std::map<ValueId, ValueId> earlier_values;
  for (const core::State& state : graph.states) earlier_values[state.input] = state.output;
  std::vector<bool> is_followed(graph.values.size());
  while (!pending.empty()) {
    const auto [node, test] = pending.back();
    pending.pop_back();
    tests_.emplace(node->debug_handle, test);
    for (ValueId input : node->inputs()) {
      if (earlier_values.contains(input)) input = earlier_values.at(input);
      if (is_followed[index_of(input)] || !is_float(graph[input].type.dtype)) continue;
      is_followed[index_of(input)] = true;
      if (const core::Node* producer = uses.producing_node(input)) pending.emplace_back(producer, test);
    }
  }
}

std::optional<std::string> NanRules::objection_to(const Backend& backend, bool is_named, const core::Graph& graph,
                                                  const core::Node& node) const {
  // A custom operator means what its plugin makes of it.
  if (backend.info().propagates_nan || node.is_quantized || node.op->kind == core::Operator::Kind::kCustom ||
      !reads_floats(graph, node))
    return {};
  if (const auto test = tests_.find(node.debug_handle); test != tests_.end()) {
    const core::Origin& origin = graph.origins[test->second];
    return fmt::format("it may lose a NaN, which the model tests for in node {}", origin.describe(origin.name));
  }
  if (is_named) return {};
  return "it may lose a NaN, so it gets floats only when it is named";
}

}  // namespace ferrule::host
