#include "host/compiler/placement.hpp"

#include <algorithm>

#include "core/data/check.hpp"

namespace ferrule::host {

std::optional<Refusal> Gate::objection_to(size_t backend, const core::Graph& graph, const core::Node& node) const {
  const Backend& candidate = *candidates_.backends[backend];
  if (const auto ban = bans_.find({&candidate, node.debug_handle}); ban != bans_.end()) return ban->second;
  const auto pin = candidates_.pins.find(node.debug_handle);
  const bool is_named = !candidates_.is_default || (pin != candidates_.pins.end() && pin->second == backend);
  std::optional<std::string> reason = nan_rules_.objection_to(candidate, is_named, graph, node);
  return reason ? std::optional(Refusal{Refusal::Cause::kUnsafe, std::move(*reason)}) : std::nullopt;
}

Verdict Gate::ask(size_t backend, const core::Uses& uses, size_t node,
                  const std::function<bool(size_t node)>& may_claim) const {
  const Backend& candidate = *candidates_.backends[backend];
  const core::Graph& graph = uses.graph();
  // Where the backend lacks the operator anyway, that is the plainer reason.
  if (std::optional<Refusal> objection = objection_to(backend, graph, graph.nodes[node]);
      objection && (objection->cause != Refusal::Cause::kUnsafe || candidate.declares(graph.nodes[node].op->name)))
    return std::move(*objection);
  const auto is_claimable = [&](size_t other) {
    return may_claim(other) && !objection_to(backend, graph, graph.nodes[other]);
  };
  Verdict verdict = visit(candidate, {uses, node, std::cref(is_claimable)});
  if (const auto* refusal = std::get_if<Refusal>(&verdict);
      refusal != nullptr && refusal->cause == Refusal::Cause::kVisitorFault && candidates_.set != nullptr) {
    const core::Node& offered = graph.nodes[node];
    candidates_.set->warn_once(candidate.name() + ' ' + offered.op->name,
                               fmt::format("{} does not get {} ({}), because {}", candidate.name(),
                                           graph.describe(offered), offered.op->name, refusal->reason));
  }
  return verdict;
}

void Gate::report(size_t backend, const core::Node& node, const Refusal& refusal) const {
  if (candidates_.on_refusal) candidates_.on_refusal(candidates_.backends[backend]->name(), node.op->name, refusal);
}

void refuse_nodes(const Choices& choices, std::span<const size_t> nodes, bool is_strict) {
  constexpr size_t kShown = 20;
  std::string lines;
  for (const size_t index : nodes.first(std::min(nodes.size(), kShown))) {
    const core::Node& node = choices.graph.nodes[index];
    for (const auto& [backend, reason] : choices.declines[index])
      lines += fmt::format("\n  {}: {} declines {}: {}", choices.graph.describe(node), backend, node.op->name, reason);
  }
  if (nodes.size() > kShown) lines += fmt::format("\n  and {} more nodes", nodes.size() - kShown);
  core::fail("no {}backend takes {} of the model's nodes:{}", is_strict ? "named " : "", nodes.size(), lines);
}

}  // namespace ferrule::host
