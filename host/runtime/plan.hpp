// Loads a lowering: prepares its tasks and plans their memory.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "host/backends/backend_set.hpp"
#include "host/runtime/memory_plan.hpp"
#include "host/runtime/state.hpp"

namespace ferrule::host {

/// A lowering, with any of its steps that are prepared already. The compiler prepares each to learn whether it can be.
struct PreparedLowering {
  std::shared_ptr<const core::Lowering> lowering;
  std::vector<Task> prepared;  ///< in order
};

/// A loaded lowering, which all runners share. The backends of its tasks must outlive it.
struct Plan {
  const core::Graph& graph() const { return lowering->graph; }

  std::shared_ptr<const core::Lowering> lowering;
  std::vector<Task> tasks{};
  MemoryPlan memory{};
  StateUpdates updates{};
  std::vector<bool> is_computed{};    ///< for each value, whether a task gives it
  std::vector<bool> needs_padding{};  ///< for each value, whether a task needs it aligned and padded
  /// By the number of tasks after which the condition is known.
  std::multimap<size_t, const core::Check*> checks{};
};

/// Prepares the remaining steps and loads the payloads. Throws Incompatible if placing the graph anew could help.
Plan load(PreparedLowering lowered, BackendSet& backends);

}  // namespace ferrule::host
