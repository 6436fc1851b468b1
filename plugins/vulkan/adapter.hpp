// Finds the GPUs, and what each can do.
#pragma once

#include <cstdint>
#include <string>

#include "api.hpp"

namespace ferrule::vulkan {

/// The storage buffers of every kernel: six inputs, an output, and where it reports a failure.
inline constexpr uint32_t kStorageBindings = 8;

struct Adapter {
  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }

  VkPhysicalDevice handle = VK_NULL_HANDLE;
  int32_t index = 0;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  uint64_t largest_allocation = 0;
  uint32_t queue_family = 0;
  std::string lack;  ///< what the kernels need and it does not have
};

/// By the option vulkan.device: "auto", a number, or a part of a name in lower case. Throws with a list of the GPUs if
/// that is none that can be used.
Adapter choose_adapter(const std::string& wanted);

std::string in_lower_case(std::string text);

}  // namespace ferrule::vulkan
