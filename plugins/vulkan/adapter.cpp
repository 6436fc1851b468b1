#include "adapter.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "ferrule/plugin/status.hpp"

namespace ferrule::vulkan {
namespace {

/// Fills in the adapter, as far as it goes before something is found lacking.
std::string examine(Adapter& adapter) {
  vk().GetPhysicalDeviceProperties(adapter.handle, &adapter.properties);
  if (adapter.properties.apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";
  vk().GetPhysicalDeviceMemoryProperties(adapter.handle, &adapter.memory);

  auto of_1_2 = make<VkPhysicalDeviceVulkan12Properties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
  auto of_1_1 = make<VkPhysicalDeviceVulkan11Properties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  auto properties = make<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
  properties.pNext = &of_1_1;
  of_1_1.pNext = &of_1_2;
  vk().GetPhysicalDeviceProperties2(adapter.handle, &properties);
  adapter.largest_allocation = of_1_1.maxMemoryAllocationSize;
  if (of_1_2.shaderSignedZeroInfNanPreserveFloat32 == VK_FALSE) return "infinities and NaN in float32";
  if (adapter.properties.limits.maxPerStageDescriptorStorageBuffers < kStorageBindings)
    return "eight storage buffers for a shader";

  auto in_1_2 = make<VkPhysicalDeviceVulkan12Features>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  auto in_1_1 = make<VkPhysicalDeviceVulkan11Features>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
  auto features = make<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
  features.pNext = &in_1_1;
  in_1_1.pNext = &in_1_2;
  vk().GetPhysicalDeviceFeatures2(adapter.handle, &features);
  if (features.features.shaderInt64 == VK_FALSE) return "64-bit integers";
  if (in_1_1.storageBuffer16BitAccess == VK_FALSE || in_1_2.storageBuffer8BitAccess == VK_FALSE)
    return "8-bit and 16-bit storage";

  uint32_t count = 0;
  vk().GetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vk().GetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, families.data());
  const auto family =
      std::ranges::find_if(families, [](const auto& each) { return (each.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0; });
  adapter.queue_family = static_cast<uint32_t>(family - families.begin());
  return family == families.end() ? "a compute queue" : "";
}

std::vector<Adapter> all_adapters() {
  uint32_t count = 0;
  check(vk().EnumeratePhysicalDevices(vk().instance, &count, nullptr), "listing the GPUs");
  std::vector<VkPhysicalDevice> handles(count);
  check(vk().EnumeratePhysicalDevices(vk().instance, &count, handles.data()), "listing the GPUs");
  std::vector<Adapter> adapters(count);
  for (uint32_t index = 0; index < count; ++index) {
    adapters[index].handle = handles[index];
    adapters[index].index = static_cast<int32_t>(index);
    adapters[index].lack = examine(adapters[index]);
  }
  return adapters;
}

/// Lower is better.
ptrdiff_t rank_of(const Adapter& adapter) {
  constexpr std::array kOrder{VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
                              VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER};
  return std::ranges::find(kOrder, adapter.properties.deviceType) - kOrder.begin();
}

}  // namespace

std::string in_lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

Adapter choose_adapter(const std::string& wanted) {
  check_is_not_forked();
  const std::vector<Adapter> adapters = all_adapters();
  if (adapters.empty()) throw Error("Vulkan has no GPU here");
  // "0" is an index, but "4090" is a part of a name.
  const bool is_index = wanted.size() <= 2 && wanted.find_first_not_of("0123456789") == std::string::npos;
  const Adapter* best = nullptr;
  std::string listing;
  for (const Adapter& adapter : adapters) {
    const std::string name = adapter.properties.deviceName;
    listing += plugin::concatenate(listing.empty() ? "" : "; ", adapter.index, ": ", name,
                                   adapter.lack.empty() ? "" : ", which lacks ", adapter.lack);
    const bool is_meant = wanted == "auto" || (is_index ? wanted == std::to_string(adapter.index)
                                                        : in_lower_case(name).find(wanted) != std::string::npos);
    if (is_meant && adapter.lack.empty() && (best == nullptr || rank_of(adapter) < rank_of(*best))) best = &adapter;
  }
  if (best == nullptr)
    throw Error(plugin::concatenate("vulkan.device=", wanted, " is no GPU that can be used; Vulkan has ", listing));
  return *best;
}

}  // namespace ferrule::vulkan
