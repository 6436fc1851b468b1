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
    bool starts_blank;  ///< On the host, its memory is then touched only as it fills.
    Memory current{};   ///< empty until a plan has said where it lies
    Memory next{};      ///< only for a state that some plan backs up, or cannot update in place
  };

  /// The queues must outlive it.
  explicit States(Queues& queues) : queues_(&queues) {}

  /// Lives as long as this object.
  Buffers& buffers_of(const core::Graph& graph, const core::State& state);
  /// Brings the state into that memory, unless it is there.
  void move(Buffers& buffers, const Device* device, bool needs_next);
  core::Buffer read(const Buffers& buffers);
  /// The state is half updated until the caller says otherwise.
  void write(Buffers& buffers, Address from);
  void reset();
  /// Throws if the states are half updated.
  void check_is_whole() const;

  /// True if a call has written over some states and not yet brought them all up to date.
  bool is_half_updated = false;

 private:
  Queues* queues_;
  std::map<std::string, Buffers> states_;
};

}  // namespace ferrule::host
