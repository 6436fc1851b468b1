/* Stands in for Vulkan's loader, and passes all on to the real one, but for what the variable SHIM asks for:
 *
 *   small_limits   reports limits far below any real device's
 *   no_barriers    drops the pipeline barriers, which the validation layers must notice
 *   lost           loses the device in the first wait for a dispatch
 *   no_memory      refuses the allocations of 1 MiB or more
 *   count          prints at the end how often work was recorded and submitted, and how many pipelines there are
 *   count_waves    prints at the end how many dispatches there were, and in how many runs between barriers */
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

static PFN_vkGetInstanceProcAddr find_real;
static VkInstance the_instance;
static int recordings, submissions, pipelines, dispatches, dispatches_before_barrier, waves;

#define REAL(name) ((PFN_##name)find_real(the_instance, #name))

static int is(const char* mode) {
  const char* asked = getenv("SHIM"); /* NOLINT(concurrency-mt-unsafe) */
  return asked != NULL && strcmp(asked, mode) == 0;
}

static void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  REAL(vkGetPhysicalDeviceProperties)(device, properties);
  if (!is("small_limits")) return;
  properties->limits.maxStorageBufferRange = 1 << 14;
  properties->limits.maxComputeWorkGroupCount[0] = 3;
  properties->limits.minStorageBufferOffsetAlignment = 256;
}

static void update_sets(VkDevice device, uint32_t count, const VkWriteDescriptorSet* writes, uint32_t copy_count,
                        const VkCopyDescriptorSet* copies) {
  for (uint32_t at = 0; is("small_limits") && at < count; ++at) {
    const VkDescriptorBufferInfo* bound = writes[at].pBufferInfo;
    if (writes[at].descriptorType == VK_DESCRIPTOR_TYPE_STORAGE_BUFFER &&
        (bound->range > 1 << 14 || bound->offset % 256 != 0))
      abort();
  }
  REAL(vkUpdateDescriptorSets)(device, count, writes, copy_count, copies);
}

static void dispatch(VkCommandBuffer commands, uint32_t width, uint32_t height, uint32_t depth) {
  if (is("small_limits") && width > 3) abort();
  ++dispatches;
  REAL(vkCmdDispatch)(commands, width, height, depth);
}

static void record_barrier(VkCommandBuffer commands, VkPipelineStageFlags before, VkPipelineStageFlags after,
                           VkDependencyFlags flags, uint32_t count, const VkMemoryBarrier* of_memory,
                           uint32_t buffer_count, const VkBufferMemoryBarrier* of_buffers, uint32_t image_count,
                           const VkImageMemoryBarrier* of_images) {
  if (is("no_barriers")) return;
  waves += dispatches > dispatches_before_barrier;
  dispatches_before_barrier = dispatches;
  REAL(vkCmdPipelineBarrier)(commands, before, after, flags, count, of_memory, buffer_count, of_buffers, image_count,
                             of_images);
}

static VkResult end_recording(VkCommandBuffer commands) {
  ++recordings;
  return REAL(vkEndCommandBuffer)(commands);
}

static VkResult wait_for(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 for_all, uint64_t timeout) {
  const VkResult result = REAL(vkWaitForFences)(device, count, fences, for_all, timeout);
  ++submissions;
  return is("lost") && dispatches > 0 ? VK_ERROR_DEVICE_LOST : result;
}

static VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* wanted, const VkAllocationCallbacks* callbacks,
                         VkDeviceMemory* memory) {
  if (is("no_memory") && wanted->allocationSize >= 1 << 20) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  return REAL(vkAllocateMemory)(device, wanted, callbacks, memory);
}

static VkResult make_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                               const VkComputePipelineCreateInfo* wanted, const VkAllocationCallbacks* callbacks,
                               VkPipeline* made) {
  ++pipelines;
  return REAL(vkCreateComputePipelines)(device, cache, count, wanted, callbacks, made);
}

__attribute__((destructor)) static void print_counts(void) {
  if (is("count")) (void)fprintf(stderr, "counts: %d %d %d\n", recordings, submissions, pipelines);
  if (is("count_waves")) (void)fprintf(stderr, "counts: %d %d\n", dispatches, waves);
}

/* NOLINTNEXTLINE(readability-identifier-naming): Vulkan's name */
PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
  void* found = dlsym(dlopen(REAL_LOADER, RTLD_NOW | RTLD_LOCAL), "vkGetInstanceProcAddr");
  memcpy((void*)&find_real, (const void*)&found, sizeof(found));
  the_instance = instance;
  if (strcmp(name, "vkGetPhysicalDeviceProperties") == 0) return (PFN_vkVoidFunction)get_properties;
  if (strcmp(name, "vkUpdateDescriptorSets") == 0) return (PFN_vkVoidFunction)update_sets;
  if (strcmp(name, "vkCmdDispatch") == 0) return (PFN_vkVoidFunction)dispatch;
  if (strcmp(name, "vkCmdPipelineBarrier") == 0) return (PFN_vkVoidFunction)record_barrier;
  if (strcmp(name, "vkEndCommandBuffer") == 0) return (PFN_vkVoidFunction)end_recording;
  if (strcmp(name, "vkWaitForFences") == 0) return (PFN_vkVoidFunction)wait_for;
  if (strcmp(name, "vkAllocateMemory") == 0) return (PFN_vkVoidFunction)allocate;
  if (strcmp(name, "vkCreateComputePipelines") == 0) return (PFN_vkVoidFunction)make_pipelines;
  return find_real(instance, name);
}
