#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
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

struct Interval {
  using Clock = std::chrono::steady_clock;

  Clock::time_point start;
  Clock::time_point end;
};

inline double seconds_between(Interval::Clock::time_point start, Interval::Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

/// One task with the context that its plugin made for one runner.
class TaskContext {
 public:
  explicit TaskContext(const Task& task);

  /// Where the next run finds its buffers.
  std::vector<const void*> inputs;
  std::vector<void*> outputs;

  /// Throws the plugin's message. The plugin is told to stop once the flag is set, which an interrupt does too.
  void run(void* scratch, std::atomic<bool>& is_cancelled);

 private:
  const FerruleExecutable* executable_;
  std::unique_ptr<void, void (*)(void*)> context_{nullptr, nullptr};
};

/// What the runners of one runner share, whatever their shapes.
class RunnerState {
 public:
  struct Buffers {
    core::Buffer initial;
    core::Buffer current;
    core::Buffer next{};  ///< only for a state that some runner backs up, or cannot update in place
  };

  Buffers& buffers_of(const core::Graph& graph, const core::State& state);
  void reset();
  /// Throws if the states are half updated.
  void check_is_whole() const;

  std::atomic<bool> is_cancelled = false;
  /// Whether a call has written over some states and not yet brought them all up to date.
  bool is_half_updated = false;

 private:
  std::map<std::string, Buffers> states_;
};

/// Runs a plan, which must outlive it, on one thread at a time.
class Runner {
 public:
  /// Is called around each task of a run.
  class Watcher {
   public:
    virtual ~Watcher() = default;
    virtual void before(const Runner& runner, const Task& task) = 0;
    virtual void after(const Runner& runner, const Task& task) = 0;
  };

  explicit Runner(const Plan& plan, std::shared_ptr<RunnerState> state = std::make_shared<RunnerState>());

  /// The buffers must fit the graph's inputs and outputs. Allocates nothing.
  void run(std::span<const Binding> inputs, std::span<const Binding> outputs, Watcher* watcher = nullptr);
  std::vector<core::Tensor> run(std::span<const core::Tensor> inputs, Watcher* watcher = nullptr);

  /// For a watcher: where a value of the task lies.
  std::span<std::byte> memory_of(core::ValueId id) const { return {addresses_[index_of(id)], size_of(id)}; }

  void cancel() { state_->is_cancelled = true; }

 private:
  void bind(std::span<const Binding> inputs, std::span<const Binding> outputs);
  void find_updates();
  void begin_updates();
  void undo_updates();
  void run_tasks(Watcher* watcher);
  void run_task(size_t index);
  void enforce_checks(size_t finished_tasks) const;
  size_t size_of(core::ValueId id) const { return graph_.values[index_of(id)].type.byte_count(); }
  std::byte* home_of(core::ValueId id) const;

  const Plan& plan_;
  const core::Graph& graph_;
  core::Buffer arena_;
  std::vector<std::byte*> addresses_;  ///< of each value, in this call
  std::vector<bool> is_computed_;
  std::vector<bool> needs_padding_;
  std::shared_ptr<RunnerState> state_;
  std::vector<RunnerState::Buffers*> states_;
  /// The states are half updated from the start of the first of these tasks to the end of the second.
  size_t first_update_ = SIZE_MAX;  ///< none if no state is updated in place
  size_t last_update_ = SIZE_MAX;   ///< none if some state is updated only when the call ends
  bool backs_up_ = false;    ///< whether the states that are updated in place are first copied to their second buffers
  bool has_backup_ = false;  ///< in this call
  std::vector<TaskContext> contexts_;
  /// By the number of tasks after which the condition is known.
  std::multimap<size_t, const core::Check*> checks_;
};

/// Notes when each task of the plan ran in the last call.
class TaskTimer : public Runner::Watcher {
 public:
  explicit TaskTimer(const Plan& plan) : times(plan.tasks.size()), first_(plan.tasks.data()) {}

  void before(const Runner& /*runner*/, const Task& task) override {
    times[&task - first_].start = Interval::Clock::now();
  }
  void after(const Runner& /*runner*/, const Task& task) override {
    times[&task - first_].end = Interval::Clock::now();
  }

  std::vector<Interval> times;

 private:
  const Task* first_;
};

}  // namespace ferrule::host
