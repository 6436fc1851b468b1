#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "host/runtime/transfers.hpp"

namespace ferrule::host {

/// Where everything lies in a runner's arenas. Memory is used again once its value has been read for the last time.
struct MemoryPlan {
  struct Arena {
    const Device* device = nullptr;
    size_t size = 0;
  };
  struct Place {
    size_t arena = 0;
    size_t offset = 0;

    auto operator<=>(const Place&) const = default;
  };

  /// A value whose bytes are those of another.
  struct View {
    core::ValueId value;
    core::ValueId source;
  };

  size_t host_size() const { return arenas.front().size; }

  /// The host's comes first. A device has one, or more if that would exceed its largest buffer.
  std::vector<Arena> arenas;
  std::vector<std::optional<Place>> values;  ///< none for constants, states and values inside a task
  std::vector<Place> scratch;                ///< for each task
  /// For each state, the values on the way to its new one, if they all lie in its own buffer. The first is its input.
  std::vector<core::ValueIds> updates_in_place;
  /// For each input, its views and theirs, sources first. They may lie in the caller's buffer, so no task overwrites
  /// one.
  std::vector<std::vector<View>> input_views;
  /// For each output, what it is a view of, directly or not. That may be computed in the caller's buffer.
  std::vector<core::ValueIds> output_sources;
};

/// True if the output fits exactly into the input's buffer, and the task has that input only once. It can then
/// overwrite the input, provided that nothing reads it afterwards.
bool may_share(const core::Graph& graph, const Locations& locations, const Task& task, Reuse reuse);

MemoryPlan plan_memory(const core::Graph& graph, const Locations& locations, const std::vector<Task>& tasks);

}  // namespace ferrule::host
