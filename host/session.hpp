#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "host/plan.hpp"

namespace ferrule::host {

/// A caller's buffer.
struct Binding {
  std::byte* data;
  bool is_padded;  ///< and aligned, as the plugin ABI promises
};

/// One task with the context that its plugin made for one runner.
class TaskContext {
 public:
  explicit TaskContext(const Task& task);

  /// Where the next run finds its buffers.
  std::vector<const void*> inputs;
  std::vector<void*> outputs;

  /// Throws the plugin's message.
  void run(void* scratch, std::atomic<bool>& is_cancelled);

 private:
  const FerruleExecutable* executable_;
  std::unique_ptr<void, void (*)(void*)> context_{nullptr, nullptr};
};

/// Runs a plan, which must outlive it, on one thread at a time.
class Session {
 public:
  explicit Session(const Plan& plan);

  /// The buffers must fit the graph's inputs and outputs. Allocates nothing.
  void run(std::span<const Binding> inputs, std::span<const Binding> outputs);
  std::vector<core::Tensor> run(std::span<const core::Tensor> inputs);

  void reset();
  void cancel() { is_cancelled_ = true; }

 private:
  struct StateBuffers {
    core::Buffer current;
    core::Buffer next;
  };

  void bind(std::span<const Binding> inputs, std::span<const Binding> outputs);
  void run_task(size_t index);
  size_t size_of(core::ValueId id) const { return graph_.values[index_of(id)].type.byte_count(); }
  std::byte* home_of(core::ValueId id) const;

  const Plan& plan_;
  const core::Graph& graph_;
  core::Buffer arena_;
  std::vector<std::byte*> addresses_;  ///< of each value, in this call
  std::vector<bool> is_computed_;
  std::vector<bool> needs_padding_;
  std::vector<StateBuffers> states_;
  std::vector<TaskContext> contexts_;
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace ferrule::host
