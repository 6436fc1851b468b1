// The host's side of FerruleDevice: memory that is the host's or a device's, and copies between the two.
#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "core/data/buffer.hpp"
#include "ferrule/error.hpp"
#include "ferrule/plugin.h"

namespace ferrule::host {

/// One for each device that a plugin has shown. It is never destroyed, as the plugin's own is not.
struct Device {
  /// Throws if the plugin's description is incomplete.
  static const Device& of(const FerruleDevice& described, const std::string& backend);

  /// True for CUDA and ROCm, whose handles DLPack defines as pointers.
  bool has_addresses() const { return abi.dlpack_type == 2 || abi.dlpack_type == 10; }

  std::string name;   ///< of its backend
  FerruleDevice abi;  ///< with the defaults filled in

  /// Of the whole process.
  struct Counters {
    std::atomic<uint64_t> uploads;
    std::atomic<uint64_t> uploaded_bytes;
    std::atomic<uint64_t> downloads;
    std::atomic<uint64_t> downloaded_bytes;
    std::atomic<uint64_t> copies;
    std::atomic<uint64_t> waits;
  };
  mutable Counters counters{};
};

/// Where some bytes start. With no device, `data` points at them and the offset is 0.
struct Address {
  const Device* device = nullptr;
  void* data = nullptr;
  size_t offset = 0;

  /// Only in host memory.
  std::byte* bytes() const { return static_cast<std::byte*>(data); }
  Address operator+(size_t distance) const {
    return device == nullptr ? Address{nullptr, bytes() + distance} : Address{device, data, offset + distance};
  }
  bool operator==(const Address&) const = default;
};

/// The address of bytes that are only read.
inline Address on_host(const void* data) { return {nullptr, const_cast<void*>(data)}; }

bool overlap(Address left, size_t left_size, Address right, size_t right_size);

/// Shared bytes, aligned and padded as the plugin ABI promises.
struct Memory {
  /// With no device, on the host. Throws if there is no room.
  static Memory allocate(const Device* device, size_t size);
  static Memory of(const core::Buffer& buffer);

  Address address{};
  size_t size = 0;
  std::shared_ptr<const void> owner{};
};

/// A failure of a device's queue, which may be that of any work since the last wait.
struct QueueError : Error {
  QueueError(const Device& device, const std::string& reason, std::optional<uint32_t> debug_handle)
      : Error(device.name + " failed: " + reason), device(&device), reason(reason), debug_handle(debug_handle) {}

  const Device* device;
  std::runtime_error reason;
  std::optional<uint32_t> debug_handle;
};

/// A queue for each device that is used, for one thread at a time. Failures are QueueErrors.
class Queues {
 public:
  Queues() = default;
  Queues(const Queues&) = delete;
  Queues& operator=(const Queues&) = delete;
  ~Queues();

  /// For work that a plugin is about to queue.
  void* for_work(const Device& device, bool writes_to_host = false);
  /// What DLPack calls the stream, if the device has any.
  std::optional<intptr_t> native_stream(const Device& device);

  /// A source in host memory has been read when this returns. Anything else is only queued.
  void copy(Address from, Address to, size_t size);
  /// The same, and then waits.
  void copy_now(Address from, Address to, size_t size);
  /// Returns a copy in host memory.
  core::Buffer read(Address from, size_t size);

  /// Waits only for the queues that are to write host memory, after which the CPU can use all of that.
  void wait_for_host() {
    if (is_writing_to_host_) wait_where([](const Queue& queue) { return queue.is_writing_to_host; });
  }
  void wait() {
    if (!queues_.empty()) wait_where([](const Queue& /*queue*/) { return true; });
  }
  /// After a failure: waits, and ignores any further one.
  void drain() noexcept;
  bool is_busy(const Device& device) const;

 private:
  struct Queue {
    const Device* device;
    void* handle;
    bool is_busy = false;
    bool is_writing_to_host = false;
  };

  Queue& queue_of(const Device& device);
  void wait_where(bool (*is_wanted)(const Queue& queue));

  std::list<Queue> queues_;
  bool is_writing_to_host_ = false;
};

}  // namespace ferrule::host
