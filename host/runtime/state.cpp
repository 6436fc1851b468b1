#include "host/runtime/state.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/data/check.hpp"
#include "core/graph/work.hpp"

namespace ferrule::host {
namespace {

/// A copy of the states that are updated in place lets a call that stops leave them as they were. It must cost next
/// to nothing beside the call, which rules out the cache of a language model.
bool is_backup_cheap(const core::Graph& graph, const MemoryPlan& memory) {
  constexpr double kAlwaysCheap = 1 << 10;
  constexpr double kNeverCheap = 1 << 24;
  constexpr double kCyclesForEachByte = 16;  // The copy then takes about 1% of the time.
  size_t bytes = 0;
  for (const core::ValueIds& chain : memory.updates_in_place)
    bytes += chain.empty() ? 0 : graph[chain.front()].type.byte_count();
  if (bytes == 0) return false;
  double cycles = 0;
  for (const core::Node& node : graph.nodes) cycles += nominal_cycles_of(graph, node);
  return static_cast<double>(bytes) <= std::clamp(cycles / kCyclesForEachByte, kAlwaysCheap, kNeverCheap);
}

}  // namespace

StateUpdates plan_updates(const core::Graph& graph, const std::vector<Task>& tasks, const MemoryPlan& memory) {
  StateUpdates updates{.has_backup = is_backup_cheap(graph, memory)};
  const std::vector<core::ValueIds>& chains = memory.updates_in_place;
  std::set<core::ValueId> in_states;
  for (const core::ValueIds& chain : chains) in_states.insert(chain.begin(), chain.end());
  const bool are_all_in_place = std::ranges::none_of(chains, &core::ValueIds::empty);
  for (size_t task = 0; task < tasks.size(); ++task) {
    if (std::ranges::none_of(tasks[task].outputs, [&](core::ValueId id) { return in_states.contains(id); })) continue;
    updates.first_task = std::min(updates.first_task, task);
    if (are_all_in_place) updates.last_task = task;
  }
  return updates;
}

States::Buffers& States::buffers_of(const core::Graph& graph, const core::State& state) {
  const std::string& name = graph[state.input].name;
  if (!states_.contains(name)) states_[name] = {state.initial, state.initial.is_blank()};
  core::check(states_[name].initial.size() == state.initial.size(), "the state {} changes its size", name);
  return states_[name];
}

void States::move(Buffers& buffers, const Device* device, bool needs_next) {
  const size_t size = buffers.initial.size();
  if (!buffers.current.owner && device == nullptr && buffers.starts_blank) {
    buffers.current = Memory::of(core::Buffer::zeros(size));
  } else if (!buffers.current.owner || buffers.current.address.device != device) {
    buffers.next = {};
    Memory moved = Memory::allocate(device, size);
    queues_->copy_now(buffers.current.owner ? buffers.current.address : on_host(buffers.initial.data()), moved.address,
                      size);
    buffers.current = std::move(moved);
  }
  if (needs_next && !buffers.next.owner) buffers.next = Memory::allocate(device, size);
}

core::Buffer States::read(const Buffers& buffers) {
  return queues_->read(buffers.current.owner ? buffers.current.address : on_host(buffers.initial.data()),
                       buffers.initial.size());
}

void States::write(Buffers& buffers, Address from) {
  is_half_updated = true;
  move(buffers, buffers.current.address.device, false);
  queues_->copy_now(from, buffers.current.address, buffers.current.size);
}

void States::reset() {
  for (auto& [name, buffers] : states_) {
    if (!buffers.current.owner) continue;
    if (buffers.starts_blank && buffers.current.address.device == nullptr) {
      buffers.current = Memory::of(core::Buffer::zeros(buffers.initial.size()));
    } else {
      write(buffers, on_host(buffers.initial.data()));
    }
  }
  is_half_updated = false;
}

void States::check_is_whole() const {
  core::check(!is_half_updated,
              "an earlier call stopped when it had updated only part of the model's state; reset that first");
}

}  // namespace ferrule::host
