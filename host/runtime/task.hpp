// A task is one call into a plugin when the model runs: a step, a whole partition of a graph backend, or a transfer.
#pragma once

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "host/backends/executable.hpp"
#include "host/backends/visit.hpp"

namespace ferrule::host {

struct Task {
  /// It copies its input to its output, which lies in another memory. Its node is the one that it serves.
  bool is_transfer() const { return transfers; }
  /// Where it takes or gives one of its operands: null for the host.
  const Device* device_for(core::ValueId id) const {
    return std::ranges::count(on_host, id) > 0 ? nullptr : backend->device();
  }

  const Backend* backend;
  core::NodeRange nodes;
  core::ValueIds inputs;
  core::ValueIds outputs;
  std::vector<Reuse> reuses;
  std::shared_ptr<const Executable> executable;
  core::ValueIds constants{};  ///< those that the executable may still read
  core::ValueIds on_host{};    ///< the operands that a device's step has in host memory
  bool transfers = false;
};

/// The plugin cannot use what was stored, although nothing is damaged.
struct Incompatible : Error {
  using Error::Error;
};

// `uses` is that of a lowering's graph. Both throw the plugin's reason.
Task prepare_step(const Backend& backend, const core::Uses& uses, core::NodeRange step);
Task load_payload(const Backend& backend, const core::Uses& uses, core::NodeRange nodes, const core::Payload& payload);

/// The seconds that a payload has reported for its nodes, by debug handle.
using NodeTimes = std::map<uint32_t, double>;

/// What one run of a task gets.
struct TaskCall {
  /// Allocates nothing if it has been bound to a task with as many operands.
  template <class AddressOf>
  void bind(const Task& task, const AddressOf& address_of) {
    const auto bind_side = [&](const core::ValueIds& ids, auto& buffers, std::vector<uint64_t>& offsets) {
      buffers.resize(ids.size());
      offsets.resize(ids.size());
      for (size_t index = 0; index < ids.size(); ++index) {
        const Address address = address_of(ids[index]);
        buffers[index] = address.data;
        offsets[index] = address.offset;
      }
    };
    bind_side(task.inputs, inputs, input_offsets);
    bind_side(task.outputs, outputs, output_offsets);
  }

  /// The plugin is told to stop once it is set, which an interrupt does too.
  std::atomic<bool>* is_cancelled;
  std::vector<const void*> inputs{};
  std::vector<uint64_t> input_offsets{};
  std::vector<void*> outputs{};
  std::vector<uint64_t> output_offsets{};
  Address scratch{};
  void* queue = nullptr;
  NodeTimes* node_times = nullptr;
};

/// A task with the context that its plugin made for one runner.
class TaskContext {
 public:
  explicit TaskContext(const Task& task);

  /// Throws the plugin's message.
  void run(TaskCall& given);

 private:
  const FerruleExecutable* executable_;  ///< null for a transfer
  std::unique_ptr<void, void (*)(void*)> context_{nullptr, nullptr};
};

}  // namespace ferrule::host
