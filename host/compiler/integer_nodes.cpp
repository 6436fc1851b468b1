#include "host/compiler/integer_nodes.hpp"

#include <algorithm>

#include "core/graph/quantization.hpp"
#include "core/passes/quantized/integer_nodes.hpp"
#include "core/passes/quantized/integer_sums.hpp"

namespace ferrule::host {
namespace {

/// Whether rounding a bias to the scale of the layer's sums can have moved the result by more than half a step.
bool has_coarse_bias(const core::Graph& graph, const core::Node& node) {
  const std::optional<core::Product> layer = layer_of(node);
  const auto* bias = layer && layer->bias ? std::get_if<core::ValueId>(&node.arguments[*layer->bias]) : nullptr;
  if (bias == nullptr) return false;
  const std::optional<Quantization>& sums = graph[*bias].quantization;
  const std::optional<Quantization>& result = graph[node.outputs.front()].quantization;
  return sums && result && std::ranges::max(sums->scales) > result->scale();
}

/// By debug handle.
std::map<uint32_t, std::string> objections_in(core::Graph graph) {
  label_quantized_values(graph);
  std::map<uint32_t, std::string> objections;
  const auto note = [&](size_t node, const std::string& objection) {
    if (!objection.empty()) objections[graph.nodes[node].debug_handle] = objection;
    return false;
  };
  form_integer_nodes(graph, note, {});
  return objections;
}

}  // namespace

IntegerDeclines choose_integer_nodes(core::Graph& graph, const Candidates& candidates, const Bans& bans,
                                     const core::Evaluator& evaluate) {
  if (std::ranges::none_of(graph.nodes, [](const core::Node& node) { return node.op->is_quantization_border(); }))
    return {};
  label_quantized_values(graph);

  const auto has_lookup = [](const Backend* backend) { return backend->declares(core::kLookup); };
  const auto has_integer_nodes = [](const Backend* backend) {
    return std::ranges::any_of(backend->info().operators,
                               [](const OperatorInfo& op) { return !op.quantized_dtypes.empty(); });
  };
  const std::span<const Backend* const> preferred = std::span(candidates.backends).first(candidates.preferred);
  const core::Uses uses(graph);
  IntegerDeclines declines;
  const auto is_taken = [&](size_t index, const std::string& objection) {
    const core::Node& node = graph.nodes[index];
    std::vector<core::Decline> reasons;
    const auto pin = candidates.pins.find(node.debug_handle);
    for (const Backend* backend :
         pin == candidates.pins.end() ? preferred : std::span(&candidates.backends[pin->second], 1)) {
      if (!(node.is_quantized ? has_integer_nodes : has_lookup)(backend) || bans.contains({backend, node.debug_handle}))
        continue;
      const Verdict verdict = objection.empty() ? visit(*backend, {uses, index, [](size_t) { return false; }})
                                                : Refusal{Refusal::Cause::kUnsafe, objection};
      const auto* refusal = std::get_if<Refusal>(&verdict);
      if (refusal == nullptr) {
        declines.erase(node.debug_handle);
        return true;
      }
      if (candidates.on_refusal) candidates.on_refusal(backend->name(), node.op->name, *refusal);
      reasons.push_back({backend->name(), "as an integer node, " + refusal->reason});
    }
    if (!reasons.empty()) declines.try_emplace(node.debug_handle, std::move(reasons));
    return false;
  };
  form_integer_nodes(graph, is_taken,
                     std::ranges::any_of(candidates.pins.empty() ? preferred : candidates.backends, has_lookup)
                         ? evaluate
                         : core::Evaluator());
  remove_dead_code(graph);
  if (evaluate) fold_constants(graph, 0, graph.results(), evaluate, core::Dequantizes::kFolded);
  return declines;
}

std::string unsound_integer_node(const core::Graph& lowered, const core::Graph& model) {
  std::optional<std::map<uint32_t, std::string>> objections;
  for (const core::Node& node : lowered.nodes) {
    if (!node.is_quantized) continue;
    std::string reason = overflow_of(lowered, node);
    // Only the model has the bias as it was before rounding.
    if (reason.empty() && has_coarse_bias(lowered, node)) {
      if (!objections) objections = objections_in(model);
      reason = (*objections)[node.debug_handle];
    }
    if (!reason.empty()) return fmt::format("{} cannot run on integers: {}", lowered.describe(node), reason);
  }
  return "";
}

}  // namespace ferrule::host
