// A device with its own memory: see FerruleDevice, whose comments hold here too. Any function may throw but `release`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "ferrule/plugin.h"
#include "ferrule/plugin/status.hpp"

namespace ferrule::plugin {

/// Where a tensor starts in device memory.
struct DeviceRegion {
  void* buffer = nullptr;
  uint64_t offset = 0;

  bool operator==(const DeviceRegion&) const = default;
};

/// Does its work in order. Kernels get their runner's from `Call::queue`.
class DeviceQueue {
 public:
  virtual ~DeviceQueue() = default;

  /// Must have taken the bytes when it returns.
  virtual void upload(const void* from, DeviceRegion to, size_t size) = 0;
  virtual void download(DeviceRegion from, void* to, size_t size) = 0;
  virtual void copy(DeviceRegion from, DeviceRegion to, size_t size) = 0;
  /// Leaves the queue empty, even if it throws. A NodeError names the node whose work failed.
  virtual void wait() = 0;
  /// What Python's __dlpack__ takes as `stream`, or 0 if the device has no such thing.
  virtual intptr_t native_stream() { return 0; }
};

/// Make it with `new`, once for each device, and never delete it: tensors can outlive every backend. Its functions are
/// called from many threads at once.
class DeviceMemory {
 public:
  /// The fields of FerruleDevice. Zero is the default of each.
  struct Facts {
    uint32_t alignment = 0;
    int32_t dlpack_type = 0;
    int32_t dlpack_index = 0;
    uint64_t largest_buffer = 0;
    double cycles_per_transfer = 0;
    double bytes_per_cycle = 0;
  };

  DeviceMemory() : DeviceMemory(Facts{}) {}
  explicit DeviceMemory(const Facts& facts) {
    abi_.struct_size = sizeof(abi_);
    abi_.state = this;
    abi_.alignment = facts.alignment;
    abi_.dlpack_type = facts.dlpack_type;
    abi_.dlpack_index = facts.dlpack_index;
    abi_.largest_buffer = facts.largest_buffer;
    abi_.cycles_per_transfer = facts.cycles_per_transfer;
    abi_.bytes_per_cycle = facts.bytes_per_cycle;
    publish_memory();
    publish_queues();
  }
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  virtual ~DeviceMemory() = default;

  virtual void* allocate(size_t size) = 0;
  virtual void release(void* buffer) noexcept = 0;
  /// With what the plugin took for itself, so that conformance can find leaks.
  virtual size_t allocated_bytes() noexcept = 0;
  virtual std::unique_ptr<DeviceQueue> open_queue() = 0;

  const FerruleDevice* abi() const { return &abi_; }

 private:
  static DeviceMemory& memory_of(void* state) { return *static_cast<DeviceMemory*>(state); }
  static DeviceQueue& queue_of(void* queue) { return *static_cast<DeviceQueue*>(queue); }

  void publish_memory() {
    abi_.allocate = [](void* state, uint64_t size, void** buffer, FerruleError* error) {
      return guard(error, [&] { *buffer = memory_of(state).allocate(size); });
    };
    abi_.release = [](void* state, void* buffer) { memory_of(state).release(buffer); };
    abi_.allocated_bytes = [](void* state) -> uint64_t { return memory_of(state).allocated_bytes(); };
  }

  void publish_queues() {
    abi_.open_queue = [](void* state, void** queue, FerruleError* error) {
      return guard(error, [&] { *queue = memory_of(state).open_queue().release(); });
    };
    abi_.close_queue = [](void* queue) { delete &queue_of(queue); };
    abi_.native_stream = [](void* queue) { return queue_of(queue).native_stream(); };
    abi_.upload = [](void* queue, const void* from, void* to, uint64_t offset, uint64_t size, FerruleError* error) {
      return guard(error, [&] { queue_of(queue).upload(from, {to, offset}, size); });
    };
    abi_.download = [](void* queue, void* from, uint64_t offset, void* to, uint64_t size, FerruleError* error) {
      return guard(error, [&] { queue_of(queue).download({from, offset}, to, size); });
    };
    abi_.copy = [](void* queue, void* from, uint64_t from_offset, void* to, uint64_t to_offset, uint64_t size,
                   FerruleError* error) {
      return guard(error, [&] { queue_of(queue).copy({from, from_offset}, {to, to_offset}, size); });
    };
    abi_.wait = [](void* queue, FerruleError* error) { return guard(error, [&] { queue_of(queue).wait(); }); };
  }

  FerruleDevice abi_{};
};

}  // namespace ferrule::plugin
