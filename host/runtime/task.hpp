// A task is one call into a plugin when the model runs: a step, or a whole partition of a graph backend.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "host/backends/executable.hpp"
#include "host/backends/visit.hpp"

namespace ferrule::host {

struct Task {
  const Backend* backend;
  core::NodeRange nodes;
  core::ValueIds inputs;
  core::ValueIds outputs;
  std::vector<Reuse> reuses;
  std::shared_ptr<const Executable> executable;
  core::ValueIds constants{};  ///< those that the executable may still read
};

/// The plugin cannot use what was stored, although nothing is damaged.
struct Incompatible : Error {
  using Error::Error;
};

// `uses` is that of a lowering's graph. Both throw the plugin's reason.
Task prepare_step(const Backend& backend, const core::Uses& uses, core::NodeRange step);
Task load_payload(const Backend& backend, const core::Uses& uses, core::NodeRange nodes, const core::Payload& payload);

/// A task with the context that its plugin made for one runner.
class TaskContext {
 public:
  explicit TaskContext(const Task& task);

  /// Throws the plugin's message. The plugin is told to stop once the flag is set, which an interrupt does too.
  void run(std::span<const void* const> inputs, std::span<void* const> outputs, void* scratch,
           std::atomic<bool>& is_cancelled);

 private:
  const FerruleExecutable* executable_;
  std::unique_ptr<void, void (*)(void*)> context_{nullptr, nullptr};
};

}  // namespace ferrule::host
