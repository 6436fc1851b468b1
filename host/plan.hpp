#pragma once

#include <memory>
#include <vector>

#include "core/model.hpp"
#include "host/lowering.hpp"
#include "host/memory_plan.hpp"

namespace ferrule::host {

/// All that runners share. The backends of its tasks must outlive it.
struct Plan {
  std::shared_ptr<const core::Lowering> lowering;
  std::vector<Task> tasks;
  MemoryPlan memory;

  const core::Graph& graph() const { return lowering->graph; }
};

}  // namespace ferrule::host
