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
