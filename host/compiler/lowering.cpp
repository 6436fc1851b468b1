#include "host/compiler/lowering.hpp"

#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "core/data/progress.hpp"
#include "host/backends/payloads.hpp"
#include "host/compiler/folding.hpp"
#include "host/compiler/integer_nodes.hpp"
#include "host/compiler/islands.hpp"

namespace ferrule::host {
namespace {

/// A backend took some nodes in its dry runs, and then could not lower them.
struct Failure {
  const Backend* backend;
  std::vector<uint32_t> debug_handles;
  std::string reason;
};

struct Attempt {
  PreparedLowering lowered;
  std::vector<Failure> failures;
};

LaidOutChoices lay_out(core::Graph graph, const Candidates& candidates, const Bans& bans,
                       const core::Evaluator& evaluate, core::WeightMemo* memo) {
  check_tensors_fit(graph);
  const IntegerDeclines integer_declines = choose_integer_nodes(graph, candidates, bans, evaluate);
  const Gate gate(graph, candidates, bans);
  return assign_layouts(choose(std::move(graph), gate, evaluate, integer_declines), gate, memo);
}

core::Lowering finish_placing(LaidOutChoices choices, const Candidates& candidates, core::WeightMemo* memo) {
  core::Lowering lowering = partition(std::move(choices), candidates);
  check_tensors_fit(lowering.graph);
  if (memo != nullptr) memo->share_tables(lowering.graph);
  return lowering;
}

/// Has each backend lower what it was given.
Attempt hand_over(core::Lowering placed, BackendSet& backends) {
  const auto lowering = std::make_shared<core::Lowering>(std::move(placed));
  Attempt attempt{{lowering, {}}, {}};
  const core::Uses uses(lowering->graph);
  const auto try_out = [&](const Backend& backend, core::NodeRange nodes, const auto& work) {
    core::check_interrupt();
    core::ProgressScope::report("preparing nodes", nodes.begin, lowering->graph.nodes.size());
    try {
      work();
    } catch (const Error& error) {
      Failure& failure = attempt.failures.emplace_back(Failure{&backend, {}, error.what()});
      for (size_t node = nodes.begin; node < nodes.end; ++node)
        failure.debug_handles.push_back(lowering->graph.nodes[node].debug_handle);
    }
  };
  for (core::Partition& partition : lowering->partitions) {
    const Backend& backend = backends.get(partition.backend);
    if (backend.info().is_graph_backend) {
      try_out(backend, partition.nodes(), [&] { partition.payload = write_payload(backend, uses, partition); });
      continue;
    }
    for (const core::NodeRange step : partition.steps)
      try_out(backend, step, [&] { attempt.lowered.prepared.push_back(prepare_step(backend, uses, step)); });
  }
  return attempt;
}

PreparedLowering lower_with_one_retry(const std::function<core::Lowering(const Bans&)>& placed_with,
                                      BackendSet& backends) {
  Bans bans;
  Attempt attempt = hand_over(placed_with(bans), backends);
  if (attempt.failures.empty()) return std::move(attempt.lowered);
  for (const auto& [backend, debug_handles, reason] : attempt.failures) {
    backends.warn(
        fmt::format("{} failed while lowering, so the next backend gets those nodes: {}", backend->name(), reason));
    for (const uint32_t handle : debug_handles)
      bans[{backend, handle}] = {Refusal::Cause::kLoweringFailure, "it failed while lowering: " + reason};
  }
  attempt.lowered.prepared.clear();  // Its executables go before the next are made.
  attempt = hand_over(placed_with(bans), backends);
  if (attempt.failures.empty()) return std::move(attempt.lowered);
  const Failure& failure = attempt.failures.front();
  core::fail("{} failed while lowering when the model was placed again; name other backends: {}",
             failure.backend->name(), failure.reason);
}

}  // namespace

PreparedLowering lower(const std::function<core::Graph()>& make_graph, BackendSet& backends, const Request& request) {
  const core::Evaluator evaluate = evaluator_for(backends, request.memo);
  const auto placed_with = [&](Bans bans) {
    // The nodes of a banned island may form one on the next device, so there can be several rounds.
    constexpr int kMostRounds = 4;
    for (int round = 1;; ++round) {
      core::Graph graph = make_graph();
      const Candidates candidates = candidates_for(graph, backends, request);
      LaidOutChoices choices = lay_out(std::move(graph), candidates, bans, evaluate, request.memo);
      const size_t known = bans.size();
      if (round < kMostRounds) bans.merge(ban_costly_islands(choices, candidates));
      if (bans.size() > known) continue;
      core::Lowering lowering = finish_placing(std::move(choices), candidates, request.memo);
      lowering.named_backends = request.backends;
      lowering.pins = request.pins;
      return lowering;
    }
  };
  return lower_with_one_retry(placed_with, backends);
}

PreparedLowering lower(const core::Graph& graph, BackendSet& backends, const Request& request) {
  return lower([&] { return graph; }, backends, request);
}

PreparedLowering lower_on_fallbacks(const core::Graph& graph, BackendSet& backends) {
  const Candidates fallbacks = fallbacks_of(backends);
  return lower_with_one_retry(
      [&](const Bans& bans) {
        return finish_placing(lay_out(graph, fallbacks, bans, {}, nullptr), fallbacks, nullptr);
      },
      backends);
}

}  // namespace ferrule::host
