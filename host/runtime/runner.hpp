#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "host/runtime/plan.hpp"

namespace ferrule::host {

/// A caller's buffer.
struct Binding {
  std::byte* data;
  bool is_padded;  ///< and aligned, as the plugin ABI promises
};

inline bool overlap(std::span<const std::byte> left, std::span<const std::byte> right) {
  return !left.empty() && !right.empty() && std::less()(left.data(), right.data() + right.size()) &&
         std::less()(right.data(), left.data() + left.size());
}

/// Runs the plans of one model, on one thread at a time. They share its state, and one arena that fits the largest.
class Runner {
 public:
  /// It keeps the plugins' contexts for so many plans. Those can be large: XNNPACK packs the weights into them.
  static constexpr size_t kRecentPlans = 4;

  /// Is called around each task of a run.
  class Watcher {
   public:
    virtual ~Watcher() = default;
    virtual void before(const Runner& runner, const Task& task) = 0;
    virtual void after(const Runner& runner, const Task& task) = 0;
  };

  explicit Runner(std::shared_ptr<const Plan> plan);
  /// The plan must outlive the runner.
  explicit Runner(const Plan& plan);

  /// Makes it the plan that runs.
  void select(std::shared_ptr<const Plan> shared);
  /// The same for the recent plan that passes the test, without allocating. Returns false if there is none.
  template <class Test>
  bool select_recent(const Test& test) {
    const auto found = std::ranges::find_if(recent_, [&](const Recent& entry) { return test(*entry.plan); });
    if (found == recent_.end()) return false;
    has_addresses_ = has_addresses_ && found == recent_.begin();
    recent_.splice(recent_.begin(), recent_, found);
    return true;
  }
  const Plan& plan() const { return *recent_.front().plan; }

  /// The buffers must fit the graph's inputs and outputs. Allocates nothing.
  void run(std::span<const Binding> inputs, std::span<const Binding> outputs, Watcher* watcher = nullptr);
  std::vector<core::Tensor> run(std::span<const core::Tensor> inputs, Watcher* watcher = nullptr);

  /// For a watcher: where a value of the task lies.
  std::span<std::byte> memory_of(core::ValueId id) const { return {addresses_[index_of(id)], size_of(id)}; }

  size_t arena_size() const { return arena_.size(); }
  States& states() { return states_; }
  /// Any thread may set it, to make the call that is running fail soon.
  std::atomic<bool>& is_cancelled() { return is_cancelled_; }

 private:
  struct Recent {
    std::shared_ptr<const Plan> plan;
    std::vector<TaskContext> contexts;     ///< for each task
    std::vector<States::Buffers*> states;  ///< for each of the graph's
  };

  Recent& current() { return recent_.front(); }
  const core::Graph& graph() const { return plan().graph(); }
  void make_arena(size_t size);
  void assign_addresses();
  void bind(std::span<const Binding> inputs, std::span<const Binding> outputs);
  void begin_updates();
  void undo_updates();
  void run_tasks(Watcher* watcher);
  void run_task(size_t index);
  void enforce_checks(size_t finished_tasks) const;
  size_t size_of(core::ValueId id) const { return graph()[id].type.byte_count(); }
  std::byte* home_of(core::ValueId id) const;

  States states_;
  std::list<Recent> recent_;  ///< The selected one is first.
  core::Buffer arena_;
  std::vector<std::byte*> addresses_;  ///< of each value, in this call
  bool has_addresses_ = false;         ///< False until they are those of the selected plan.
  std::vector<const void*> task_inputs_;
  std::vector<void*> task_outputs_;
  bool has_backup_ = false;  ///< in this call
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace ferrule::host
