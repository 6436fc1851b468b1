#include "host/runtime/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "ferrule/range_allocator.hpp"

namespace ferrule::host {

using core::ValueId;

bool may_share(const core::Graph& graph, const Task& task, Reuse reuse) {
  return std::ranges::count(task.inputs, reuse.input) == 1 &&
         graph[reuse.input].type.byte_count() == graph[reuse.output].type.byte_count();
}

namespace {

/// Follows the state from each last use to the output that may take over its buffer. Empty unless that leads to its new
/// value.
core::ValueIds update_in_place(const core::Graph& graph, const std::vector<Task>& tasks,
                               const std::vector<size_t>& last_use, const core::State& state,
                               const std::set<ValueId>& taken) {
  core::ValueIds chain{state.input};
  while (chain.back() != state.output) {
    if (last_use[index_of(chain.back())] == tasks.size()) return {};
    const Task& task = tasks[last_use[index_of(chain.back())]];
    const auto reuse = std::ranges::find(task.reuses, chain.back(), &Reuse::input);
    if (reuse == task.reuses.end() || !may_share(graph, task, *reuse) || taken.contains(reuse->output)) return {};
    chain.push_back(reuse->output);
  }
  return chain;
}

}  // namespace

MemoryPlan plan_memory(const core::Graph& graph, const std::vector<Task>& tasks) {
  const size_t never = tasks.size();
  std::vector<size_t> last_use(graph.values.size());
  for (size_t task = 0; task < tasks.size(); ++task) {
    for (const ValueId id : tasks[task].inputs) last_use[index_of(id)] = task;
    for (const ValueId id : tasks[task].outputs) last_use[index_of(id)] = task;
  }
  for (const ValueId id : graph.results()) last_use[index_of(id)] = never;

  MemoryPlan plan;
  plan.value_offsets.resize(graph.values.size());
  std::set<ValueId> in_states;
  for (const core::State& state : graph.states) {
    const core::ValueIds& chain =
        plan.updates_in_place.emplace_back(update_in_place(graph, tasks, last_use, state, in_states));
    in_states.insert(chain.begin(), chain.end());
  }

  RangeAllocator arena;
  std::vector<bool> is_live(graph.values.size());
  const auto offset_of = [&](ValueId id) { return plan.value_offsets[index_of(id)].value_or(0); };
  std::map<size_t, int> holders;  // of each offset: a value and its views
  const auto size_of_value = [&](ValueId id) { return graph[id].type.byte_count(); };
  const auto put = [&](ValueId id, size_t offset) {
    plan.value_offsets[index_of(id)] = offset;
    is_live[index_of(id)] = true;
    ++holders[offset];
  };
  const auto needs_room = [&](ValueId id) { return !is_live[index_of(id)] && !in_states.contains(id); };
  for (const ValueId input : graph.inputs) put(input, arena.allocate(size_of_value(input)));
  const std::set<ValueId> callers(graph.inputs.begin(), graph.inputs.end());

  for (size_t index = 0; index < tasks.size(); ++index) {
    const Task& task = tasks[index];
    for (const auto& [output, input, is_view] : task.reuses) {
      if (!is_live[index_of(input)] || !needs_room(output) || !may_share(graph, task, {output, input})) continue;
      const bool is_spare =
          !callers.contains(input) && last_use[index_of(input)] == index && holders[offset_of(input)] == 1;
      if (is_view || is_spare) put(output, offset_of(input));
    }
    for (const ValueId output : task.outputs) {
      if (needs_room(output)) put(output, arena.allocate(size_of_value(output)));
    }
    const size_t scratch_size = task.executable->abi().scratch_size;
    plan.scratch_offsets.push_back(scratch_size == 0 ? 0 : arena.allocate(scratch_size));
    if (scratch_size > 0) arena.release(plan.scratch_offsets.back(), scratch_size);
    for (const core::ValueIds* side : {&task.inputs, &task.outputs}) {
      for (const ValueId id : *side) {
        if (last_use[index_of(id)] != index || !is_live[index_of(id)]) continue;
        is_live[index_of(id)] = false;
        if (--holders[offset_of(id)] == 0) arena.release(offset_of(id), size_of_value(id));
      }
    }
  }
  plan.size = arena.size();
  return plan;
}

}  // namespace ferrule::host
