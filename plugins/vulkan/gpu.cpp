#include "gpu.hpp"

#include <algorithm>

#include "queue.hpp"

namespace ferrule::vulkan {
namespace {

plugin::DeviceMemory::Facts facts_of(const Adapter& adapter) {
  constexpr int32_t kDlpackVulkan = 7;
  // Some drivers refuse a buffer of more than 2 GiB, whatever they say of allocations.
  return {.alignment = static_cast<uint32_t>(adapter.properties.limits.minStorageBufferOffsetAlignment),
          .dlpack_type = kDlpackVulkan,
          .dlpack_index = adapter.index,
          .largest_buffer = std::min<uint64_t>(adapter.largest_allocation, INT32_MAX)};
}

VkDevice make_device(const Adapter& adapter) {
  const float priority = 1;
  auto queue = make<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queue.queueFamilyIndex = adapter.queue_family;
  queue.queueCount = 1;
  queue.pQueuePriorities = &priority;
  auto in_1_2 = make<VkPhysicalDeviceVulkan12Features>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  in_1_2.storageBuffer8BitAccess = VK_TRUE;
  auto in_1_1 = make<VkPhysicalDeviceVulkan11Features>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
  in_1_1.storageBuffer16BitAccess = VK_TRUE;
  in_1_1.pNext = &in_1_2;
  VkPhysicalDeviceFeatures features{};
  features.shaderInt64 = VK_TRUE;
  auto creation = make<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  creation.pNext = &in_1_1;
  creation.queueCreateInfoCount = 1;
  creation.pQueueCreateInfos = &queue;
  creation.pEnabledFeatures = &features;
  VkDevice device = VK_NULL_HANDLE;
  check(vk().CreateDevice(adapter.handle, &creation, nullptr, &device), "starting the GPU");
  return device;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only the first call of vk() can throw
Gpu::Buffer::~Buffer() {
  if (is_forked()) return;
  vk().DestroyBuffer(gpu->device_, handle, nullptr);
  vk().FreeMemory(gpu->device_, memory, nullptr);
  gpu->allocated_bytes_ -= size;
  --gpu->allocations_;
}

Gpu& Gpu::of(const Adapter& adapter) {
  static auto* const started = new std::map<int32_t, Gpu*>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  Gpu*& gpu = (*started)[adapter.index];
  if (gpu == nullptr) gpu = new Gpu(adapter);
  return *gpu;
}

Gpu::Gpu(const Adapter& adapter) : DeviceMemory(facts_of(adapter)), adapter_(adapter), device_(make_device(adapter)) {
  vk().GetDeviceQueue(device_, adapter.queue_family, 0, &queue_);
  make_layouts();
}

void Gpu::make_layouts() {
  std::array<VkDescriptorSetLayoutBinding, kStorageBindings + 1> bindings{};
  for (uint32_t index = 0; index < bindings.size(); ++index) {
    bindings[index] = {index,
                       index < kStorageBindings ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
                       1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
  }
  auto set = make<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
  set.bindingCount = bindings.size();
  set.pBindings = bindings.data();
  check(vk().CreateDescriptorSetLayout(device_, &set, nullptr, &set_layout_), "starting the GPU");
  const VkPushConstantRange launch{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Launch)};
  auto layout = make<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  layout.setLayoutCount = 1;
  layout.pSetLayouts = &set_layout_;
  layout.pushConstantRangeCount = 1;
  layout.pPushConstantRanges = &launch;
  check(vk().CreatePipelineLayout(device_, &layout, nullptr, &pipeline_layout_), "starting the GPU");
}

VkDevice Gpu::device() const {
  check_is_not_forked();
  return device_;
}

size_t Gpu::binding_range() const {
  // The kernels count elements in 32 bits, and a byte can hold two.
  return std::min<size_t>(adapter_.properties.limits.maxStorageBufferRange, size_t{1} << 30U) / 16 * 16;
}

/// Tries the memory types that have all that is wanted, and then those that have what is needed.
VkResult Gpu::bind_memory(Buffer& buffer, Placing placing) {
  const VkMemoryPropertyFlags needed = placing == Placing::kOnDevice
                                           ? VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
                                           : VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  // A CPU writes to a GPU's memory faster than the GPU fetches the same bytes, but reads well only through its cache.
  const VkMemoryPropertyFlags wanted =
      needed |
      (placing == Placing::kForDownloads ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  VkMemoryRequirements requirements{};
  vk().GetBufferMemoryRequirements(device_, buffer.handle, &requirements);
  auto allocation = make<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  allocation.allocationSize = requirements.size;
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const VkMemoryPropertyFlags flags : {wanted, needed}) {
    for (uint32_t& type = allocation.memoryTypeIndex = 0; type < adapter_.memory.memoryTypeCount; ++type) {
      const auto [has, heap] = adapter_.memory.memoryTypes[type];
      if ((requirements.memoryTypeBits >> type & 1U) == 0 || (has & flags) != flags ||
          adapter_.memory.memoryHeaps[heap].size < requirements.size)
        continue;
      result = vk().AllocateMemory(device_, &allocation, nullptr, &buffer.memory);
      if (result == VK_SUCCESS) return vk().BindBufferMemory(device_, buffer.handle, buffer.memory, 0);
      buffer.memory = VK_NULL_HANDLE;
    }
  }
  return result;
}

void* Gpu::allocate(size_t size, Placing placing) {
  constexpr const char* kDoing = "allocating a buffer";
  const auto buffer = std::make_shared<Buffer>(*this);
  if (++allocations_ > adapter_.properties.limits.maxMemoryAllocationCount) check(VK_ERROR_TOO_MANY_OBJECTS, kDoing);
  auto creation = make<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  creation.size = size;
  creation.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                   VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  check(vk().CreateBuffer(device(), &creation, nullptr, &buffer->handle), kDoing);
  check(bind_memory(*buffer, placing), kDoing);
  allocated_bytes_ += buffer->size = size;
  if (placing != Placing::kOnDevice)
    check(vk().MapMemory(device_, buffer->memory, 0, VK_WHOLE_SIZE, 0, reinterpret_cast<void**>(&buffer->mapped)),
          kDoing);
  static std::atomic<uintptr_t> last_handle = 0;
  void* const handle =
      reinterpret_cast<void*>(++last_handle);  // NOLINT(performance-no-int-to-ptr): it is only a number
  const std::scoped_lock lock(buffers_mutex_);
  buffers_[handle] = buffer;
  return handle;
}

void Gpu::release(void* handle) noexcept {
  if (is_forked()) return;  // Another thread may have held the mutex at the fork.
  const std::scoped_lock lock(buffers_mutex_);
  buffers_.erase(handle);
}

std::shared_ptr<const Gpu::Buffer> Gpu::find(void* handle) {
  const std::scoped_lock lock(buffers_mutex_);
  const auto found = buffers_.find(handle);
  if (found == buffers_.end())
    throw Error("a tensor's buffer is not one that Ferrule has allocated on this GPU, or has been freed");
  return found->second;
}

std::unique_ptr<plugin::DeviceQueue> Gpu::open_queue() { return std::make_unique<Queue>(*this); }

VkPipeline Gpu::pipeline_for(std::span<const uint32_t> shader, const Constants& constants) {
  check_is_not_forked();
  const std::scoped_lock lock(pipelines_mutex_);
  if (const auto found = pipelines_.find({shader.data(), constants}); found != pipelines_.end()) return found->second;
  if (!modules_.contains(shader.data())) {
    auto source = make<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    source.codeSize = shader.size_bytes();
    source.pCode = shader.data();
    VkShaderModule made = VK_NULL_HANDLE;
    check(vk().CreateShaderModule(device_, &source, nullptr, &made), "compiling a kernel");
    modules_[shader.data()] = made;
  }
  std::array<VkSpecializationMapEntry, std::tuple_size_v<Constants>> entries{};
  for (uint32_t id = 0; id < entries.size(); ++id)
    entries[id] = {id, id * uint32_t{sizeof(uint32_t)}, sizeof(uint32_t)};
  const VkSpecializationInfo specialization{entries.size(), entries.data(), sizeof(constants), constants.data()};
  auto creation = make<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  creation.stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                    nullptr,
                    0,
                    VK_SHADER_STAGE_COMPUTE_BIT,
                    modules_[shader.data()],
                    "main",
                    &specialization};
  creation.layout = pipeline_layout_;
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(vk().CreateComputePipelines(device_, VK_NULL_HANDLE, 1, &creation, nullptr, &pipeline), "compiling a kernel");
  return pipelines_[{shader.data(), constants}] = pipeline;
}

void Gpu::submit(VkCommandBuffer commands, VkFence fence) {
  auto submission = make<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  submission.commandBufferCount = 1;
  submission.pCommandBuffers = &commands;
  const std::scoped_lock lock(queue_mutex_);
  check(vk().QueueSubmit(queue_, 1, &submission, fence), "starting its work");
}

}  // namespace ferrule::vulkan
