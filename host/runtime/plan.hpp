#pragma once

#include <memory>
#include <vector>

#include "core/program/model.hpp"
#include "host/compiler/lowering.hpp"
#include "host/runtime/memory_plan.hpp"

namespace ferrule::host {

/// All that runners share. The backends of its tasks must outlive it.
struct Plan {
  std::shared_ptr<const core::Lowering> lowering;
  std::vector<Task> tasks;
  MemoryPlan memory;

  const core::Graph& graph() const { return lowering->graph; }
};

}  // namespace ferrule::host
