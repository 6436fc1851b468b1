// A list of commands as a command buffer, which can be submitted again for as long as its buffers live.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "command.hpp"

namespace ferrule::vulkan {

/// Owns a buffer of the plugin's own.
class OwnBuffer {
 public:
  OwnBuffer(Gpu& gpu, size_t size, Placing placing)
      : handle_(gpu.allocate(size, placing)), buffer_(gpu.find(handle_)) {}
  OwnBuffer(const OwnBuffer&) = delete;
  OwnBuffer& operator=(const OwnBuffer&) = delete;
  ~OwnBuffer() { buffer_->gpu->release(handle_); }

  const Gpu::Buffer* operator->() const { return buffer_.get(); }
  plugin::DeviceRegion at(size_t offset) const { return {handle_, offset}; }

 private:
  void* handle_;
  std::shared_ptr<const Gpu::Buffer> buffer_;
};

/// The room for one `Failure` of kernel.glsl, which no device needs to be more aligned than this.
inline constexpr size_t kFailureBytes = 256;

class Recording {
 public:
  /// The kernels report a failure in `failures`, which must outlive this. It has room for each place in a wave.
  Recording(Gpu& gpu, std::vector<Command> commands, const OwnBuffer& failures);

  /// True once one of its buffers has been freed.
  bool is_stale() const;
  bool is_of(const std::vector<Command>& commands) const { return commands == commands_ && !is_stale(); }
  VkCommandBuffer handle() const { return handle_; }

 private:
  /// Apart from the rest, so that they are freed if recording fails.
  struct Pools {
    Pools() = default;
    Pools(const Pools&) = delete;
    Pools& operator=(const Pools&) = delete;
    ~Pools();

    VkDevice device = VK_NULL_HANDLE;
    VkCommandPool commands = VK_NULL_HANDLE;
    VkDescriptorPool descriptors = VK_NULL_HANDLE;
  };

  void begin(uint32_t dispatches);
  /// Returns where each dispatch's parameters lie.
  std::vector<size_t> record_parameters();
  void record_barrier(bool covers_transfers);
  void record_copy(const Command& command);
  void record_dispatch(size_t position, size_t parameters_offset, const VkDescriptorBufferInfo& failure);
  VkDescriptorBufferInfo resolve(const Range& range);

  Gpu* gpu_;
  std::vector<Command> commands_;
  std::map<void*, std::weak_ptr<const Gpu::Buffer>> buffers_;
  std::optional<OwnBuffer> parameters_;
  Pools pools_;
  VkCommandBuffer handle_ = VK_NULL_HANDLE;
};

}  // namespace ferrule::vulkan
