// A simulated accelerator: replace it with calls of your driver. Like a real one, it punishes shortcuts. Its handles
// are no addresses, and its queue does nothing until it is waited for.
#pragma once

#include <cstdint>
#include <cstring>
#include <ferrule/plugin.hpp>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace simulation {

using ferrule::plugin::DeviceRegion;

class Accelerator : public ferrule::plugin::DeviceMemory {
 public:
  using DeviceMemory::DeviceMemory;

  void* allocate(size_t size) override {
    const std::scoped_lock lock(mutex_);
    if (allocated_ + size > capacity) throw ferrule::Error("the accelerator's memory is full");
    buffers_[++last_handle_].assign(size, std::byte{0xEE});
    allocated_ += size;
    return reinterpret_cast<void*>(last_handle_);  // NOLINT(performance-no-int-to-ptr): it is only a number
  }

  void release(void* buffer) noexcept override {
    const std::scoped_lock lock(mutex_);
    allocated_ -= buffers_.extract(reinterpret_cast<uintptr_t>(buffer)).mapped().size();
  }

  size_t allocated_bytes() noexcept override {
    const std::scoped_lock lock(mutex_);
    return allocated_;
  }

  std::unique_ptr<ferrule::plugin::DeviceQueue> open_queue() override;

  /// So many elements, as the accelerator itself sees them. Only queued work may call it.
  template <class T>
  T* at(DeviceRegion region, size_t count) {
    const std::scoped_lock lock(mutex_);
    const auto found = buffers_.find(reinterpret_cast<uintptr_t>(region.buffer));
    if (found == buffers_.end() || region.offset + count * sizeof(T) > found->second.size())
      throw ferrule::Error("an access is outside the accelerator's buffers");
    return reinterpret_cast<T*>(found->second.data() + region.offset);
  }

  size_t capacity = size_t{1} << 30U;

 private:
  std::mutex mutex_;  // Runners on several threads share the device.
  std::map<uintptr_t, std::vector<std::byte>> buffers_;
  uintptr_t last_handle_ = 0;
  size_t allocated_ = 0;
};

class Queue : public ferrule::plugin::DeviceQueue {
 public:
  using Work = std::function<void(Accelerator&)>;

  explicit Queue(Accelerator& device) : device_(&device) {}

  /// Queues a kernel. Its failure comes to light in a later wait, so it carries the debug handle of its node.
  void launch(uint32_t debug_handle, Work kernel) {
    work_.emplace_back([debug_handle, kernel = std::move(kernel)](Accelerator& device) {
      try {
        kernel(device);
      } catch (const ferrule::Error& error) {
        throw ferrule::NodeError(error.what(), debug_handle);
      }
    });
  }

  void upload(const void* from, DeviceRegion to, size_t size) override {
    // The host may use its buffer again as soon as this returns, so the bytes are staged.
    const auto* first = static_cast<const std::byte*>(from);
    work_.emplace_back([to, staged = std::vector(first, first + size)](Accelerator& device) {
      std::memcpy(device.at<std::byte>(to, staged.size()), staged.data(), staged.size());
    });
  }

  void download(DeviceRegion from, void* to, size_t size) override {
    work_.emplace_back([=](Accelerator& device) { std::memcpy(to, device.at<std::byte>(from, size), size); });
  }

  void copy(DeviceRegion from, DeviceRegion to, size_t size) override {
    work_.emplace_back([=](Accelerator& device) {
      std::memcpy(device.at<std::byte>(to, size), device.at<std::byte>(from, size), size);
    });
  }

  void wait() override {
    for (const Work& work : std::exchange(work_, {})) work(*device_);
  }

 private:
  Accelerator* device_;
  std::vector<Work> work_;
};

inline std::unique_ptr<ferrule::plugin::DeviceQueue> Accelerator::open_queue() {
  return std::make_unique<Queue>(*this);
}

}  // namespace simulation
