#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "host/runtime/task.hpp"

namespace ferrule::host {

/// Where everything lies in a runner's one arena. Memory is used again once its value has been read for the last time.
struct MemoryPlan {
  std::vector<std::optional<size_t>> value_offsets;  ///< none for constants, states and values inside a task
  std::vector<size_t> scratch_offsets;               ///< for each task
  /// For each state, the values on the way to its new one, if they all lie in its own buffer. The first is its input.
  std::vector<core::ValueIds> updates_in_place;
  size_t size = 0;
};

/// True if the output fits exactly into the input's buffer, and the task has that input only once. It can then
/// overwrite the input, provided that nothing reads it afterwards.
bool may_share(const core::Graph& graph, const Task& task, Reuse reuse);

MemoryPlan plan_memory(const core::Graph& graph, const std::vector<Task>& tasks);

}  // namespace ferrule::host
