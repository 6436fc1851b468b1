#pragma once

#include <map>
#include <span>
#include <vector>

#include "host/runtime/runner.hpp"

namespace ferrule::conformance {

/// Runs a plan as a Runner does, but gives every task new, guarded buffers in every run, and waits before and after it.
class GuardedRunner {
 public:
  struct Manner {
    std::byte fill;  ///< what outputs and scratch hold beforehand
    /// Uses the freedoms that the backend grants: outputs in the buffers of inputs, and buffers with no padding.
    bool takes_liberties = false;
    bool is_profiled = false;
  };
  /// What each value holds.
  using Contents = std::map<core::ValueId, core::Buffer>;

  explicit GuardedRunner(const host::Plan& plan);

  /// Throws a Fault, or the Error of a backend that has kept to its buffers.
  std::vector<core::Tensor> run(std::span<const core::Tensor> inputs, Manner manner);

 private:
  void run_task(size_t index, Manner manner, Contents& contents);

  const host::Plan* plan_;
  host::Queues queues_;
  std::vector<host::TaskContext> contexts_;
};

}  // namespace ferrule::conformance
