#pragma once

#include <algorithm>
#include <atomic>
#include <list>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "host/runtime/arenas.hpp"
#include "host/runtime/plan.hpp"

namespace ferrule::host {

/// A caller's buffer.
struct Binding {
  Address address() const { return {device, data, offset}; }

  std::byte* data;  ///< On a device, this is only a handle.
  bool is_padded;   ///< and aligned, as the plugin ABI promises
  const Device* device = nullptr;
  size_t offset = 0;
};

/// Runs the plans of one model, on one thread at a time. They share its state, and arenas that fit the largest.
class Runner {
 public:
  /// It keeps the plugins' contexts for so many plans. Those can be large: XNNPACK packs the weights into them.
  static constexpr size_t kRecentPlans = 4;

  /// Is called around each task of a run. The runner then waits for each task's device.
  class Watcher {
   public:
    virtual ~Watcher() = default;
    virtual void before(Runner& runner, const Task& task) = 0;
    virtual void after(Runner& runner, const Task& task) = 0;
    /// Where the task is to report the times of its nodes, if anywhere.
    virtual NodeTimes* node_times(const Task& /*task*/) { return nullptr; }
  };

  explicit Runner(std::shared_ptr<const Plan> plan);
  /// The plan must outlive the runner.
  explicit Runner(const Plan& plan);
  /// For a flow: it has no plan until one is selected, and keeps the recent ones of all stages.
  explicit Runner(const core::Flow& flow) : recent_limit_(kRecentPlans * std::max<size_t>(flow.stages.size(), 1)) {}

  /// Makes it the plan that runs.
  void select(std::shared_ptr<const Plan> shared);
  /// The same for the recent plan that passes the test, without allocating. Returns false if there is none.
  template <class Test>
  bool select_recent(const Test& test) {
    const auto found = std::ranges::find_if(recent_, [&](const Recent& entry) { return test(*entry.plan); });
    if (found == recent_.end()) return false;
    bring_to_front(found);
    return true;
  }
  const Plan& plan() const { return *recent_.front().plan; }
  const std::shared_ptr<const Plan>& shared_plan() const { return recent_.front().plan; }

  /// The buffers must fit the graph's inputs and outputs. Allocates nothing. However it ends, no work is left queued.
  void run(std::span<const Binding> inputs, std::span<const Binding> outputs, Watcher* watcher = nullptr);
  std::vector<core::Tensor> run(std::span<const core::Tensor> inputs, Watcher* watcher = nullptr);

  /// For a watcher: where an operand of the task lies, and the way to reach it.
  Address address_of(core::ValueId id) const { return addresses_[index_of(id)]; }
  Queues& queues() { return queues_; }

  size_t arena_size() const { return arenas_.host_size(); }
  States& states() { return states_; }
  /// Any thread may set it, to make the call that is running fail soon.
  std::atomic<bool>& is_cancelled() { return is_cancelled_; }
  void stop_if_cancelled();

 private:
  struct Recent {
    std::shared_ptr<const Plan> plan;
    std::vector<TaskContext> contexts;     ///< for each task
    std::vector<States::Buffers*> states;  ///< for each of the graph's
  };

  void bring_to_front(std::list<Recent>::iterator entry);
  void forget(std::list<Recent>::iterator entry);
  Recent& current() { return recent_.front(); }
  const core::Graph& graph() const { return plan().graph(); }
  size_t size_of(core::ValueId id) const { return plan().value_of(id).type.byte_count(); }

  // These say where each value lies in a call, and are in binding.cpp.
  void assign_addresses();
  Address home_of(core::ValueId id) const;
  bool can_work_in(core::ValueId id, const Binding& binding) const;
  void send_home(core::ValueId value);
  void bind_input(core::ValueId id, const Binding& binding, bool may_be_direct);
  void bind_output(core::ValueId id, const Binding& binding);
  void bind_views(std::span<const Binding> inputs, std::span<const Binding> outputs);
  void bind(std::span<const Binding> inputs, std::span<const Binding> outputs);
  void deliver(std::span<const Binding> inputs, std::span<const Binding> outputs);

  void back_up_states();
  void begin_updates();
  void undo_updates();
  void run_tasks(Watcher* watcher);
  void run_task(size_t index, NodeTimes* node_times);
  void enforce_checks(size_t finished_tasks);
  std::string describe_failure(const QueueError& error) const;

  Queues queues_;
  States states_{queues_};
  std::list<Recent> recent_;  ///< The selected one is first.
  std::unordered_map<const Plan*, std::list<Recent>::iterator> places_;
  size_t recent_limit_ = kRecentPlans;
  size_t added_plans_ = 0;
  RunnerArenas arenas_;
  std::vector<Address> arena_starts_;
  std::vector<Address> addresses_;  ///< of each value and copy, in this call
  std::vector<bool> is_given_;      ///< True for a copy that is the caller's own tensor, and so needs no transfer.
  bool has_addresses_ = false;      ///< False until they are those of the selected plan.
  std::map<const Device*, core::NodeRange> queued_nodes_;  ///< since each device was last idle
  bool has_backup_ = false;                                ///< in this call
  std::atomic<bool> is_cancelled_ = false;
  TaskCall call_{&is_cancelled_};
};

}  // namespace ferrule::host
