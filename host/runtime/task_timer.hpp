#pragma once

#include <chrono>
#include <vector>

#include "host/runtime/runner.hpp"

namespace ferrule::host {

struct Interval {
  using Clock = std::chrono::steady_clock;

  Clock::time_point start;
  Clock::time_point end;
};

inline double seconds_between(Interval::Clock::time_point start, Interval::Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

/// Notes when each task of the plan ran in the last call.
class TaskTimer : public Runner::Watcher {
 public:
  explicit TaskTimer(const Plan& plan)
      : times(plan.tasks.size()), reported(plan.tasks.size()), first_(plan.tasks.data()) {}

  void before(Runner& /*runner*/, const Task& task) override { times[&task - first_].start = Interval::Clock::now(); }
  void after(Runner& /*runner*/, const Task& task) override { times[&task - first_].end = Interval::Clock::now(); }

  NodeTimes* node_times(const Task& task) override {
    NodeTimes& own = reported[&task - first_];
    own.clear();
    return task.backend->info().is_graph_backend ? &own : nullptr;
  }

  std::vector<Interval> times;
  std::vector<NodeTimes> reported;  ///< by each payload

 private:
  const Task* first_;
};

}  // namespace ferrule::host
