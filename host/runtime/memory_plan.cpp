#include "host/runtime/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "ferrule/range_allocator.hpp"

namespace ferrule::host {

using core::ValueId;

bool may_share(const core::Graph& graph, const Locations& locations, const Task& task, Reuse reuse) {
  return std::ranges::count(task.inputs, reuse.input) == 1 &&
         locations.device_of(reuse.input) == locations.device_of(reuse.output) &&
         graph[locations.original_of(reuse.input)].type.byte_count() == graph[reuse.output].type.byte_count();
}

namespace {

using Place = MemoryPlan::Place;

class Arenas {
 public:
  Arenas() { arenas_.push_back({nullptr, RangeAllocator()}); }

  Place allocate(const Device* device, size_t bytes) {
    auto found = std::ranges::find_if(arenas_, [&](const Arena& arena) {
      return arena.device == device && (device == nullptr || arena.ranges.has_room(bytes, device->abi.largest_buffer));
    });
    if (found == arenas_.end()) found = arenas_.insert(found, {device, RangeAllocator(device->abi.alignment)});
    return {static_cast<size_t>(found - arenas_.begin()), found->ranges.allocate(bytes)};
  }

  void release(Place place, size_t bytes) { arenas_[place.arena].ranges.release(place.offset, bytes); }

  std::vector<MemoryPlan::Arena> sizes() const {
    std::vector<MemoryPlan::Arena> all;
    all.reserve(arenas_.size());
    for (const auto& [device, ranges] : arenas_) all.push_back({device, ranges.size()});
    return all;
  }

 private:
  struct Arena {
    const Device* device;
    RangeAllocator ranges;
  };

  std::vector<Arena> arenas_;
};

/// Follows the state from each last use to the output that may take over its buffer. Empty unless that leads to its new
/// value.
core::ValueIds update_in_place(const core::Graph& graph, const Locations& locations, const std::vector<Task>& tasks,
                               const std::vector<size_t>& last_use, const core::State& state,
                               const std::set<ValueId>& taken) {
  core::ValueIds chain{state.input};
  while (chain.back() != state.output) {
    if (last_use[index_of(chain.back())] == tasks.size()) return {};
    const Task& task = tasks[last_use[index_of(chain.back())]];
    const auto reuse = std::ranges::find(task.reuses, chain.back(), &Reuse::input);
    if (reuse == task.reuses.end() || !may_share(graph, locations, task, *reuse) || taken.contains(reuse->output))
      return {};
    chain.push_back(reuse->output);
  }
  return chain;
}

}  // namespace

MemoryPlan plan_memory(const core::Graph& graph, const Locations& locations, const std::vector<Task>& tasks) {
  const size_t never = tasks.size();
  std::vector<size_t> last_use(locations.count());
  for (size_t task = 0; task < tasks.size(); ++task) {
    for (const ValueId id : tasks[task].inputs) last_use[index_of(id)] = task;
    for (const ValueId id : tasks[task].outputs) last_use[index_of(id)] = task;
  }
  for (const ValueId id : graph.results()) {
    last_use[index_of(id)] = never;
    if (const ValueId copy = locations.find(id, nullptr); copy != core::kNoValue) last_use[index_of(copy)] = never;
  }

  MemoryPlan plan;
  plan.values.resize(locations.count());
  std::set<ValueId> in_states;
  for (const core::State& state : graph.states) {
    const core::ValueIds& chain =
        plan.updates_in_place.emplace_back(update_in_place(graph, locations, tasks, last_use, state, in_states));
    in_states.insert(chain.begin(), chain.end());
  }

  Arenas arenas;
  std::vector<bool> is_live(locations.count());
  const auto place_of = [&](ValueId id) { return plan.values[index_of(id)].value_or(Place{}); };
  std::map<Place, int> holders;  // of each place: a value and its views
  const auto size_of_value = [&](ValueId id) { return graph[locations.original_of(id)].type.byte_count(); };
  const auto put = [&](ValueId id, Place place) {
    plan.values[index_of(id)] = place;
    is_live[index_of(id)] = true;
    ++holders[place];
  };
  const auto make_room = [&](ValueId id) { put(id, arenas.allocate(locations.device_of(id), size_of_value(id))); };
  const auto needs_room = [&](ValueId id) { return !is_live[index_of(id)] && !in_states.contains(id); };
  std::ranges::for_each(graph.inputs, make_room);
  std::map<ValueId, size_t> callers;  // the inputs and their views, each with the position of its input
  for (size_t input = 0; input < graph.inputs.size(); ++input) callers[graph.inputs[input]] = input;
  plan.input_views.resize(graph.inputs.size());
  std::map<ValueId, ValueId> sources;  // of the other views
  const auto note_view = [&](ValueId view, ValueId source) {
    const auto caller = callers.find(source);
    if (caller == callers.end()) return void(sources[view] = source);
    callers[view] = caller->second;
    if (last_use[index_of(view)] != never) plan.input_views[caller->second].push_back({view, source});
  };

  for (size_t index = 0; index < tasks.size(); ++index) {
    const Task& task = tasks[index];
    for (const auto& [output, input, is_view] : task.reuses) {
      if (!is_live[index_of(input)] || !needs_room(output) || !may_share(graph, locations, task, {output, input}))
        continue;
      const bool is_spare =
          !callers.contains(input) && last_use[index_of(input)] == index && holders[place_of(input)] == 1;
      if (is_view || is_spare) put(output, place_of(input));
      if (is_view) note_view(output, input);
    }
    for (const ValueId output : task.outputs) {
      if (needs_room(output)) make_room(output);
    }
    const size_t scratch_size = task.is_transfer() ? 0 : task.executable->abi().scratch_size;
    plan.scratch.push_back(scratch_size == 0 ? Place{} : arenas.allocate(task.backend->device(), scratch_size));
    if (scratch_size > 0) arenas.release(plan.scratch.back(), scratch_size);
    for (const core::ValueIds* side : {&task.inputs, &task.outputs}) {
      for (const ValueId id : *side) {
        if (last_use[index_of(id)] != index || !is_live[index_of(id)]) continue;
        is_live[index_of(id)] = false;
        if (--holders[place_of(id)] == 0) arenas.release(place_of(id), size_of_value(id));
      }
    }
  }
  for (const ValueId output : graph.outputs) {
    core::ValueIds& chain = plan.output_sources.emplace_back();
    for (auto view = sources.find(output); view != sources.end() && last_use[index_of(view->second)] != never;
         view = sources.find(view->second))
      chain.push_back(view->second);
  }
  plan.arenas = arenas.sizes();
  return plan;
}

}  // namespace ferrule::host
