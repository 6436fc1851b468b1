// One GPU, with the buffers and pipelines that all programs of the process share.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "adapter.hpp"
#include "ferrule/plugin/device.hpp"

namespace ferrule::vulkan {

/// The values of a shader's specialization constants, by their ids.
using Constants = std::array<uint32_t, 13>;

/// What each dispatch gets as push constants: `Launch` in kernel.glsl.
struct Launch {
  int32_t group_count;
  uint32_t debug_handle;
  uint32_t position;  ///< in its list of commands
  int32_t two = 2;
};

enum class Placing : uint8_t {
  kOnDevice,
  kForUploads,  ///< These two are mapped.
  kForDownloads,
};

class Gpu : public plugin::DeviceMemory {
 public:
  /// A VkBuffer with memory of its own.
  struct Buffer {
    explicit Buffer(Gpu& owner) : gpu(&owner) {}
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer();

    Gpu* gpu;
    VkBuffer handle = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
    size_t size = 0;
    std::byte* mapped = nullptr;
  };

  /// Starts it if this is its first use.
  static Gpu& of(const Adapter& adapter);

  const Adapter& adapter() const { return adapter_; }
  /// Throws in a forked child.
  VkDevice device() const;
  VkDescriptorSetLayout set_layout() const { return set_layout_; }
  VkPipelineLayout pipeline_layout() const { return pipeline_layout_; }
  /// The most bytes that a shader can reach through one binding.
  size_t binding_range() const;

  /// A handle is a number that is never used again, so equal handles mean the same buffer.
  void* allocate(size_t size) override { return allocate(size, Placing::kOnDevice); }
  void* allocate(size_t size, Placing placing);
  void release(void* handle) noexcept override;
  size_t allocated_bytes() noexcept override { return allocated_bytes_; }
  std::unique_ptr<plugin::DeviceQueue> open_queue() override;
  /// Throws for a handle that is not one of this GPU's live ones.
  std::shared_ptr<const Buffer> find(void* handle);

  /// Compiles each once. Shapes are no constants, so layers and shapes share it.
  VkPipeline pipeline_for(std::span<const uint32_t> shader, const Constants& constants);
  void submit(VkCommandBuffer commands, VkFence fence);

 private:
  explicit Gpu(const Adapter& adapter);
  void make_layouts();
  VkResult bind_memory(Buffer& buffer, Placing placing);

  Adapter adapter_;
  VkDevice device_ = VK_NULL_HANDLE;
  VkDescriptorSetLayout set_layout_ = VK_NULL_HANDLE;
  VkPipelineLayout pipeline_layout_ = VK_NULL_HANDLE;

  std::mutex queue_mutex_;
  VkQueue queue_ = VK_NULL_HANDLE;

  std::mutex buffers_mutex_;
  std::unordered_map<void*, std::shared_ptr<const Buffer>> buffers_;
  std::atomic<size_t> allocated_bytes_ = 0;
  std::atomic<uint32_t> allocations_ = 0;

  std::mutex pipelines_mutex_;
  std::map<const uint32_t*, VkShaderModule> modules_;
  std::map<std::pair<const uint32_t*, Constants>, VkPipeline> pipelines_;
};

}  // namespace ferrule::vulkan
