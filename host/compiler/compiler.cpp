#include "host/compiler/compiler.hpp"

#include <algorithm>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "host/compiler/pins.hpp"
#include "host/runtime/runner.hpp"

namespace ferrule::host {
namespace {

/// Visitors make tables that grow with a tensor, so one that can never be held must not reach them.
void check_tensors_fit(const core::Graph& graph) {
  for (const core::Value& value : graph.values) {
    if (!value.constant && value.type.byte_count() > core::memory_limit())
      core::fail("{} is {}, which is past the memory limit of {} bytes", value.name, value.type.to_string(),
                 core::memory_limit());
  }
}

Lowered lower_on(const core::Graph& graph, BackendSet& backends, const Candidates& candidates,
                 const std::vector<std::string>& named_backends, const std::vector<core::Pin>& pins,
                 const core::Evaluator& evaluate) {
  check_tensors_fit(graph);
  Bans bans;
  while (true) {
    auto lowering = std::make_shared<core::Lowering>(arrange(place(graph, candidates, bans, evaluate), candidates));
    check_tensors_fit(lowering->graph);
    lowering->named_backends = named_backends;
    lowering->pins = pins;
    if (evaluate) backends.share_constants(lowering->graph);  // A graph of constants is run only once.
    Lowered lowered{lowering, {}};
    const Lowerer lowerer(lowering->graph);
    const size_t known_bans = bans.size();
    const auto attempt = [&](const Backend& backend, core::NodeRange nodes, const auto& work) {
      core::check_interrupt();
      try {
        work();
      } catch (const Error& error) {
        backends.warn(fmt::format("{} failed while lowering, so the next backend gets those nodes: {}", backend.name(),
                                  error.what()));
        for (size_t node = nodes.begin; node < nodes.end; ++node) {
          bans[{&backend, lowering->graph.nodes[node].debug_handle}] = std::string(kLoweringFailure) + error.what();
        }
      }
    };
    for (core::Partition& partition : lowering->partitions) {
      const Backend& backend = backends.get(partition.backend);
      if (backend.info().is_graph_backend) {
        attempt(backend, partition.nodes(), [&] { partition.payload = lowerer.write_payload(backend, partition); });
        continue;
      }
      for (const core::NodeRange step : partition.steps) {
        attempt(backend, step, [&] { lowered.prepared.emplace(step.begin, lowerer.prepare_step(backend, step)); });
      }
    }
    if (bans.size() == known_bans) return lowered;
  }
}

/// Empty if there is no reference backend, which alone is sure to take every node.
core::Evaluator evaluator_for(BackendSet& backends) {
  if (backends.registry().find(kReferenceBackend) == nullptr) return {};
  return [&backends](const core::Graph& graph) {
    const Plan plan = load(lower_on(graph, backends, backends.fallbacks(), {}, {}, {}), backends);
    core::Slabs slabs;
    std::vector<core::Tensor> results;
    std::vector<Binding> bindings;
    for (const core::ValueId output : graph.outputs) {
      results.push_back({graph[output].type, slabs.allocate(graph[output].type.byte_count())});
      bindings.push_back({results.back().buffer.mutable_data(), true});
    }
    Runner(plan).run({}, bindings);
    for (const core::Value& value : graph.values) {
      if (value.constant) value.constant->drop_pages();
    }
    return results;
  };
}

}  // namespace

void simplify(core::Graph& graph, BackendSet& backends) {
  remove_dead_code(graph);
  if (const core::Evaluator evaluate = evaluator_for(backends)) core::simplify(graph, evaluate);
}

Lowered lower(const core::Graph& graph, BackendSet& backends, const std::vector<std::string>& named_backends,
              const std::vector<core::Pin>& pins, const Preference& preference) {
  Candidates candidates = backends.candidates(named_backends);
  std::vector<const Backend*>& order = candidates.backends;
  if (!preference.first.empty()) {
    std::ranges::stable_partition(order, [&](const Backend* backend) { return backend->name() == preference.first; });
    candidates.goes_by_estimates = false;
  }
  for (const auto& [handle, name] : preference.wishes)
    candidates.wishes[handle] = static_cast<size_t>(std::ranges::find(order, name, &Backend::name) - order.begin());
  for (const core::Pin& pin : pins) add_pin(candidates, graph, pin.subject, backends.get(pin.backend));
  return lower_on(graph, backends, candidates, named_backends, pins, evaluator_for(backends));
}

Plan load(Lowered lowered, BackendSet& backends) {
  Plan plan{lowered.lowering, {}, {}};
  check_tensors_fit(plan.graph());
  const Lowerer lowerer(plan.graph());
  for (const core::Partition& partition : plan.lowering->partitions) {
    const Backend& backend = backends.get(partition.backend);
    const auto describe = [&](const Error& error) {
      return fmt::format("{} cannot load its partition: {}", backend.name(), error.what());
    };
    try {
      if (partition.payload.has_value() != backend.info().is_graph_backend)
        throw Incompatible("it is another kind of backend now");
      if (partition.payload) {
        core::check_interrupt();
        plan.tasks.push_back(lowerer.load_payload(backend, partition.nodes(), *partition.payload));
        continue;
      }
      for (const core::NodeRange step : partition.steps) {
        core::check_interrupt();
        auto prepared = lowered.prepared.extract(step.begin);
        plan.tasks.push_back(prepared ? std::move(prepared.mapped()) : lowerer.prepare_step(backend, step));
      }
    } catch (const Incompatible& error) {
      throw Incompatible(describe(error));
    } catch (const Error& error) {
      // Steps are not stored in any form that could be damaged: the plugin or the CPU has changed.
      if (!partition.payload) throw Incompatible(describe(error));
      throw Error(describe(error));
    }
  }
  plan.memory = plan_memory(plan.graph(), plan.tasks);
  return plan;
}

}  // namespace ferrule::host
