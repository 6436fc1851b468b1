// The buffers that a model changes from call to call, such as a KV cache. They belong to one runner, whatever its
// shapes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "host/runtime/memory_plan.hpp"

namespace ferrule::host {

/// When a plan writes over the states. They are half updated from the start of the first task to the end of the last.
struct StateUpdates {
  size_t first_task = SIZE_MAX;  ///< none if no state is updated in place
  size_t last_task = SIZE_MAX;   ///< none if some state is updated only when the call ends
  bool has_backup = false;  ///< True if the states that are updated in place are first copied to their second buffers.
};

StateUpdates plan_updates(const core::Graph& graph, const std::vector<Task>& tasks, const MemoryPlan& memory);

class States {
 public:
  struct Buffers {
    core::Buffer initial;
    bool starts_blank;  ///< Its memory is then touched only as it fills.
    core::Buffer current;
    core::Buffer next{};  ///< only for a state that some plan backs up, or cannot update in place
  };

  /// Lives as long as this object.
  Buffers& buffers_of(const core::Graph& graph, const core::State& state);
  void reset();
  /// Throws if the states are half updated.
  void check_is_whole() const;

  /// True if a call has written over some states and not yet brought them all up to date.
  bool is_half_updated = false;

 private:
  std::map<std::string, Buffers> states_;
};

}  // namespace ferrule::host
