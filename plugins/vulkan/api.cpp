#include "api.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>

#include "ferrule/plugin/status.hpp"

namespace ferrule::vulkan {
namespace {

#ifdef __APPLE__
constexpr const char* kLoader = "libvulkan.1.dylib";
#else
constexpr const char* kLoader = "libvulkan.so.1";
#endif

std::atomic<pid_t> starting_process = 0;

Api start_vulkan() {
  void* const loader = dlopen(kLoader, RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own message
  if (loader == nullptr)
    throw Error(plugin::concatenate("there is no Vulkan loader (Debian's libvulkan1): ", dlerror()));
  const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"));
  if (find == nullptr) throw Error(plugin::concatenate(kLoader, " is no Vulkan loader"));

  auto application = make<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "Ferrule";
  application.apiVersion = VK_API_VERSION_1_2;
  auto creation = make<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  creation.pApplicationInfo = &application;
  Api api;
  check(reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&creation, nullptr, &api.instance),
        "starting Vulkan");
#define FERRULE_VULKAN_FIND(name)                                            \
  api.name = reinterpret_cast<PFN_vk##name>(find(api.instance, "vk" #name)); \
  if (api.name == nullptr) throw Error("the Vulkan loader lacks vk" #name);
  FERRULE_VULKAN_FUNCTIONS(FERRULE_VULKAN_FIND)
#undef FERRULE_VULKAN_FIND
  starting_process = getpid();
  return api;
}

const char* meaning_of(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "the driver ran out of host memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "the GPU ran out of memory";
    case VK_ERROR_TOO_MANY_OBJECTS: return "the GPU allows no more allocations";
    case VK_ERROR_DEVICE_LOST:
      return "the GPU was lost (its driver reset it, or it was removed; start the process again)";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "no Vulkan driver was found";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver found no GPU that it can use";
    case VK_ERROR_LAYER_NOT_PRESENT: return "a layer that the environment asks for is not installed";
    default: return "the driver failed";
  }
}

}  // namespace

const Api& vk() {
  static const Api api = start_vulkan();
  return api;
}

bool is_forked() { return starting_process != 0 && starting_process != getpid(); }

void check_is_not_forked() {
  if (is_forked()) throw Error("Vulkan cannot be used after a fork; start worker processes by spawning them");
}

void check(VkResult result, const char* doing) {
  if (result < 0) throw Error(plugin::concatenate(meaning_of(result), " while ", doing, " (VkResult ", result, ")"));
}

}  // namespace ferrule::vulkan
