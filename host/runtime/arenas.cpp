#include "host/runtime/arenas.hpp"

#include <algorithm>

namespace ferrule::host {

RunnerArenas::Key RunnerArenas::key_of(const MemoryPlan& plan, size_t arena) {
  const Device* device = plan.arenas[arena].device;
  return {device, std::ranges::count(std::span(plan.arenas).first(arena), device, &MemoryPlan::Arena::device)};
}

void RunnerArenas::fit(const MemoryPlan& plan, std::vector<Address>& starts) {
  starts.resize(plan.arenas.size());
  for (size_t index = 0; index < starts.size(); ++index) {
    const auto [device, size] = plan.arenas[index];
    Memory& arena = arenas_[key_of(plan, index)];
    if (!arena.owner || arena.size < size) {
      arena = {};  // First, so that the two never take room together.
      arena = Memory::allocate(device, size);
    }
    starts[index] = arena.address;
  }
}

void RunnerArenas::trim_to(const std::vector<const MemoryPlan*>& plans) {
  // A small arena is not worth the page faults of making it again.
  constexpr size_t kAlwaysKept = size_t{64} << 20U;
  std::map<Key, size_t> needs;
  for (const MemoryPlan* plan : plans) {
    for (size_t index = 0; index < plan->arenas.size(); ++index) {
      size_t& need = needs[key_of(*plan, index)];
      need = std::max(need, plan->arenas[index].size);
    }
  }
  for (auto& [key, arena] : arenas_) {
    if (arena.size <= std::max(kAlwaysKept, 4 * needs[key])) continue;
    arena = {};
    arena = Memory::allocate(key.first, needs[key]);
  }
}

size_t RunnerArenas::host_size() const {
  const auto found = arenas_.find({nullptr, 0});
  return found == arenas_.end() ? 0 : found->second.size;
}

}  // namespace ferrule::host
