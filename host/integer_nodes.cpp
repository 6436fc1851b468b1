#include "host/integer_nodes.hpp"

#include <algorithm>

#include "core/quantization.hpp"

namespace ferrule::host {

IntegerDeclines choose_integer_nodes(core::Graph& graph, const Candidates& candidates, const Bans& bans,
                                     const std::set<uint32_t>& kept_in_floats, const core::Evaluator& evaluate) {
  if (std::ranges::none_of(graph.nodes, [](const core::Node& node) { return is_quantization_border(*node.op); }))
    return {};
  label_quantized_values(graph);

  const auto has_lookup = [](const Backend* backend) { return backend->declares(core::kLookup); };
  const auto has_integer_nodes = [](const Backend* backend) {
    return std::ranges::any_of(backend->info().operators,
                               [](const OperatorInfo& op) { return !op.quantized_dtypes.empty(); });
  };
  const std::span<const Backend* const> preferred = std::span(candidates.backends).first(candidates.preferred);
  const Users users(graph);
  IntegerDeclines declines;
  const auto is_taken = [&](size_t index) {
    const core::Node& node = graph.nodes[index];
    if (kept_in_floats.contains(node.debug_handle)) return false;
    std::vector<core::Decline> reasons;
    const auto pin = candidates.pins.find(node.debug_handle);
    for (const Backend* backend :
         pin == candidates.pins.end() ? preferred : std::span(&candidates.backends[pin->second], 1)) {
      if (!(node.is_quantized ? has_integer_nodes : has_lookup)(backend) || bans.contains({backend, node.debug_handle}))
        continue;
      const std::string refusal = visit(*backend, {graph, users, index, [](size_t) { return false; }}).refusal;
      if (refusal.empty()) {
        declines.erase(node.debug_handle);
        return true;
      }
      if (candidates.on_refusal) candidates.on_refusal(backend->name(), refusal);
      reasons.push_back({backend->name(), "as an integer node, " + refusal});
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

}  // namespace ferrule::host
