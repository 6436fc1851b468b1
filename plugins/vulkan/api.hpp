// Vulkan's functions. They are looked up when they are first needed, so the plugin loads where there is no Vulkan.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

namespace ferrule::vulkan {

// clang-format off
#define FERRULE_VULKAN_FUNCTIONS(X) \
  X(AllocateCommandBuffers) X(AllocateDescriptorSets) X(AllocateMemory) X(BeginCommandBuffer) X(BindBufferMemory) \
  X(CmdBindDescriptorSets) X(CmdBindPipeline) X(CmdCopyBuffer) X(CmdDispatch) X(CmdPipelineBarrier) \
  X(CmdPushConstants) X(CmdUpdateBuffer) X(CreateBuffer) X(CreateCommandPool) X(CreateComputePipelines) \
  X(CreateDescriptorPool) X(CreateDescriptorSetLayout) X(CreateDevice) X(CreateFence) X(CreatePipelineLayout) \
  X(CreateShaderModule) X(DestroyBuffer) X(DestroyCommandPool) X(DestroyDescriptorPool) X(DestroyFence) \
  X(EndCommandBuffer) X(EnumeratePhysicalDevices) X(FreeMemory) X(GetBufferMemoryRequirements) X(GetDeviceQueue) \
  X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceProperties) \
  X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceQueueFamilyProperties) X(MapMemory) X(QueueSubmit) \
  X(ResetFences) X(UpdateDescriptorSets) X(WaitForFences)
// clang-format on

/// The process's one instance, with each function under its name less the `vk`.
struct Api {
  VkInstance instance = VK_NULL_HANDLE;
#define FERRULE_VULKAN_MEMBER(name) PFN_vk##name name = nullptr;
  FERRULE_VULKAN_FUNCTIONS(FERRULE_VULKAN_MEMBER)
#undef FERRULE_VULKAN_MEMBER
};

/// Throws the reason if there is no loader or no driver.
const Api& vk();

/// True in a child of the process that started Vulkan. Its driver's threads are gone, so it must call nothing.
bool is_forked();
void check_is_not_forked();

/// Throws what the result means, unless it is a success. `doing` follows "while".
void check(VkResult result, const char* doing);

/// A struct of Vulkan's that is zero but for its type.
template <class Struct>
Struct make(VkStructureType type) {
  Struct made{};  // NOLINT(bugprone-invalid-enum-default-initialization): as Vulkan asks
  made.sType = type;
  return made;
}

}  // namespace ferrule::vulkan
