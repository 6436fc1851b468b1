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
  /// A task's operand, which may be a copy of one of the graph's values.
  const core::Value& value_of(core::ValueId id) const { return graph()[locations.original_of(id)]; }

  std::shared_ptr<const core::Lowering> lowering;
  std::vector<Task> tasks{};
  Locations locations{};
  std::map<core::ValueId, Memory> uploaded_constants{};  ///< by the id of the copy
  MemoryPlan memory{};
  StateUpdates updates{};
  // These three are for each value and copy.
  std::vector<bool> is_computed{};    ///< True if a task gives it.
  std::vector<bool> is_worked_on{};   ///< True if anything but a transfer uses it, so that its memory matters.
  std::vector<bool> needs_padding{};  ///< True if a task needs it aligned and padded.
  /// By the number of tasks after which the condition is known.
  std::multimap<size_t, const core::Check*> checks{};
};

/// Prepares the remaining steps and loads the payloads. Throws Incompatible if placing the graph anew could help.
Plan load(PreparedLowering lowered, BackendSet& backends);

}  // namespace ferrule::host
