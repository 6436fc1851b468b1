// A value lies in the memory of the task that gives it. A task that wants it in another memory reads a copy, which a
// transfer makes just before.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "host/backends/backend_set.hpp"
#include "host/runtime/task.hpp"

namespace ferrule::host {

/// Which memory each value lies in. Copies have the ids that follow those of the graph's own values.
class Locations {
 public:
  Locations() = default;
  explicit Locations(const core::Graph& graph) : value_count_(graph.values.size()), devices_(value_count_) {}

  /// Of values and copies together.
  size_t count() const { return devices_.size(); }
  /// Null for the host.
  const Device* device_of(core::ValueId id) const { return devices_[index_of(id)]; }
  /// The value that it is a copy of, or else itself.
  core::ValueId original_of(core::ValueId id) const {
    return index_of(id) < value_count_ ? id : originals_[index_of(id) - value_count_];
  }
  /// The value or its copy in that memory, or else kNoValue.
  core::ValueId find(core::ValueId value, const Device* device) const {
    if (device_of(value) == device) return value;
    const auto found = copies_.find({value, device});
    return found == copies_.end() ? core::kNoValue : found->second;
  }

  void move(core::ValueId value, const Device* device) { devices_[index_of(value)] = device; }
  core::ValueId add_copy(core::ValueId value, const Device* device);

 private:
  size_t value_count_ = 0;
  std::vector<const Device*> devices_;
  core::ValueIds originals_;
  std::map<std::pair<core::ValueId, const Device*>, core::ValueId> copies_;
};

/// Inserts the transfers, and makes each task name the copies that it reads. The model's inputs start in host memory,
/// and its outputs and the conditions of its checks end there. A state lies where its new value does. A constant's
/// copy gets no transfer, as it is uploaded when the plan is loaded.
Locations insert_transfers(const core::Graph& graph, std::vector<Task>& tasks);

/// What a call copies between memories if the caller's tensors are on the host, with the node that each copy serves.
/// It needs no executor.
std::vector<std::pair<size_t, Transfer>> transfers_of(const core::Lowering& lowering, BackendSet& backends);

Transfer describe_transfer(const core::Graph& graph, const Locations& locations, const Task& transfer);

}  // namespace ferrule::host
