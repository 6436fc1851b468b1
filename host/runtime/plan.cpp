#include "host/runtime/plan.hpp"

#include <optional>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "core/data/progress.hpp"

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
        core::ProgressScope::report("loading nodes", step.begin, lowered.lowering->graph.nodes.size());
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

void upload_constants(Plan& plan, BackendSet& backends) {
  for (size_t index = plan.graph().values.size(); index < plan.locations.count(); ++index) {
    const auto id = static_cast<core::ValueId>(index);
    const core::Value& value = plan.value_of(id);
    if (!value.constant) continue;
    core::check_interrupt();
    plan.uploaded_constants[id] = backends.packed_constants().form_of(value, plan.locations.device_of(id), "", 0, {});
    value.constant->drop_pages();
  }
}

void index_values(Plan& plan) {
  const size_t count = plan.locations.count();
  plan.is_computed.resize(count);
  plan.is_worked_on.resize(count);
  plan.needs_padding.resize(count);
  std::vector<size_t> known_after(count);
  for (size_t index = 0; index < plan.tasks.size(); ++index) {
    const Task& task = plan.tasks[index];
    for (const core::ValueId output : task.outputs) {
      plan.is_computed[index_of(output)] = true;
      known_after[index_of(output)] = index + 1;
    }
    if (task.is_transfer()) continue;
    const bool needs_padding = (task.backend->abi().flags & FERRULE_TAKES_PLAIN_BUFFERS) == 0;
    for (const core::ValueIds* side : {&task.inputs, &task.outputs}) {
      for (const core::ValueId id : *side) {
        plan.is_worked_on[index_of(id)] = true;
        if (needs_padding) plan.needs_padding[index_of(id)] = true;
      }
    }
  }
  for (const core::Check& check : plan.graph().checks) {
    const size_t condition = index_of(plan.locations.find(check.condition, nullptr));
    plan.is_worked_on[condition] = true;
    plan.checks.emplace(known_after[condition], &check);
  }
}

}  // namespace

Plan load(PreparedLowering lowered, BackendSet& backends) {
  Plan plan{lowered.lowering};
  check_tensors_fit(plan.graph());
  plan.tasks = tasks_of(std::move(lowered), backends);
  plan.locations = insert_transfers(plan.graph(), plan.tasks);
  upload_constants(plan, backends);
  plan.memory = plan_memory(plan.graph(), plan.locations, plan.tasks);
  plan.updates = plan_updates(plan.graph(), plan.tasks, plan.memory);
  index_values(plan);
  return plan;
}

}  // namespace ferrule::host
