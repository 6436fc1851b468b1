#pragma once

#include <span>
#include <vector>

#include "host/runtime/runner.hpp"

namespace ferrule::conformance {

/// Runs a plan as a Runner does, but gives every task new, guarded buffers in every run.
class GuardedRunner {
 public:
  struct Manner {
    std::byte fill;  ///< what outputs and scratch hold beforehand
    /// Uses the freedoms that the backend grants: outputs in the buffers of inputs, and buffers with no padding.
    bool takes_liberties = false;
  };

  explicit GuardedRunner(const host::Plan& plan);

  /// Throws a Fault, or the Error of a backend.
  std::vector<core::Tensor> run(std::span<const core::Tensor> inputs, Manner manner);

 private:
  const host::Plan* plan_;
  std::vector<host::TaskContext> contexts_;
};

}  // namespace ferrule::conformance
