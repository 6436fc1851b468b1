#include "host/runtime/plan.hpp"

#include <optional>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"

namespace ferrule::host {
namespace {

std::vector<Task> tasks_of(PreparedLowering lowered, BackendSet& backends) {
  std::vector<Task> tasks;
  std::optional<core::Uses> index;
  const auto uses = [&]() -> const core::Uses& { return index ? *index : index.emplace(lowered.lowering->graph); };
  auto prepared = lowered.prepared.begin();
  for (const core::Partition& partition : lowered.lowering->partitions) {
    const Backend& backend = backends.get(partition.backend);
    const auto describe = [&](const Error& error) {
      return fmt::format("{} cannot load its partition: {}", backend.name(), error.what());
    };
    try {
      if (partition.payload.has_value() != backend.info().is_graph_backend)
        throw Incompatible("it is another kind of backend now");
      if (partition.payload) {
        core::check_interrupt();
        tasks.push_back(load_payload(backend, uses(), partition.nodes(), *partition.payload));
        continue;
      }
      for (const core::NodeRange step : partition.steps) {
        core::check_interrupt();
        const bool is_prepared = prepared != lowered.prepared.end() && prepared->nodes.begin == step.begin;
        tasks.push_back(is_prepared ? std::move(*prepared++) : prepare_step(backend, uses(), step));
      }
    } catch (const Incompatible& error) {
      throw Incompatible(describe(error));
    } catch (const Error& error) {
      // Steps are not stored in any form that could be damaged: the plugin or the CPU has changed.
      if (!partition.payload) throw Incompatible(describe(error));
      throw Error(describe(error));
    }
  }
  return tasks;
}

void index_values(Plan& plan) {
  const core::Graph& graph = plan.graph();
  plan.is_computed.resize(graph.values.size());
  plan.needs_padding.resize(graph.values.size());
  std::vector<size_t> known_after(graph.values.size());
  for (size_t index = 0; index < plan.tasks.size(); ++index) {
    const Task& task = plan.tasks[index];
    for (const core::ValueId output : task.outputs) {
      plan.is_computed[index_of(output)] = true;
      known_after[index_of(output)] = index + 1;
    }
    if ((task.backend->abi().flags & FERRULE_TAKES_PLAIN_BUFFERS) != 0) continue;
    for (const core::ValueId id : task.inputs) plan.needs_padding[index_of(id)] = true;
    for (const core::ValueId id : task.outputs) plan.needs_padding[index_of(id)] = true;
  }
  for (const core::Check& check : graph.checks) plan.checks.emplace(known_after[index_of(check.condition)], &check);
}

}  // namespace

Plan load(PreparedLowering lowered, BackendSet& backends) {
  Plan plan{lowered.lowering};
  check_tensors_fit(plan.graph());
  plan.tasks = tasks_of(std::move(lowered), backends);
  plan.memory = plan_memory(plan.graph(), plan.tasks);
  plan.updates = plan_updates(plan.graph(), plan.tasks, plan.memory);
  index_values(plan);
  return plan;
}

}  // namespace ferrule::host
