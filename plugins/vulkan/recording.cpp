#include "recording.hpp"

#include <algorithm>
#include <utility>

#include "waves.hpp"

namespace ferrule::vulkan {
namespace {

constexpr const char* kRecording = "recording its work";

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only the first call of vk() can throw
Recording::Pools::~Pools() {
  if (device == VK_NULL_HANDLE || is_forked()) return;
  vk().DestroyCommandPool(device, commands, nullptr);
  vk().DestroyDescriptorPool(device, descriptors, nullptr);
}

Recording::Recording(Gpu& gpu, std::vector<Command> commands, const OwnBuffer& failures)
    : gpu_(&gpu), commands_(std::move(commands)) {
  begin(static_cast<uint32_t>(
      std::ranges::count_if(commands_, [](const Command& command) { return command.dispatch != nullptr; })));
  record_barrier(true);
  const std::vector<size_t> offsets = record_parameters();
  bool follows_transfer = true;
  for (const std::span<const Command> wave : waves_of(commands_)) {
    const bool has_transfer = std::ranges::any_of(wave, [](const Command& each) { return each.dispatch == nullptr; });
    record_barrier(std::exchange(follows_transfer, has_transfer) || has_transfer);
    for (size_t place = 0; place < wave.size(); ++place) {
      const Command& command = wave[place];
      if (command.dispatch == nullptr) {
        record_copy(command);
      } else {
        const auto position = static_cast<size_t>(&command - commands_.data());
        record_dispatch(position, offsets[position], {failures->handle, place * kFailureBytes, kFailureBytes});
      }
    }
  }
  const VkMemoryBarrier to_host{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr,
                                VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
  vk().CmdPipelineBarrier(handle_, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
                          VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, nullptr, 0, nullptr);
  check(vk().EndCommandBuffer(handle_), kRecording);
}

bool Recording::is_stale() const {
  return std::ranges::any_of(buffers_, [](const auto& entry) { return entry.second.expired(); });
}

void Recording::begin(uint32_t dispatches) {
  VkDevice device = pools_.device = gpu_->device();
  auto pool = make<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  pool.queueFamilyIndex = gpu_->adapter().queue_family;
  check(vk().CreateCommandPool(device, &pool, nullptr, &pools_.commands), kRecording);
  if (dispatches > 0) {
    const std::array<VkDescriptorPoolSize, 2> sizes{{{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, dispatches * kStorageBindings},
                                                     {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, dispatches}}};
    const VkDescriptorPoolCreateInfo descriptors{
        VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, dispatches, sizes.size(), sizes.data()};
    check(vk().CreateDescriptorPool(device, &descriptors, nullptr, &pools_.descriptors), kRecording);
  }
  const VkCommandBufferAllocateInfo allocation{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pools_.commands,
                                               VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  check(vk().AllocateCommandBuffers(device, &allocation, &handle_), kRecording);
  const auto beginning = make<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  check(vk().BeginCommandBuffer(handle_, &beginning), kRecording);
}

/// They are too many for push constants, so the command buffer carries them into a uniform buffer.
std::vector<size_t> Recording::record_parameters() {
  constexpr size_t kLargestUpdate = 65536 / sizeof(uint32_t);
  const size_t alignment =
      std::max<size_t>(gpu_->adapter().properties.limits.minUniformBufferOffsetAlignment, 16) / sizeof(uint32_t);
  std::vector<uint32_t> words;
  std::vector<size_t> offsets;
  for (const Command& command : commands_) {
    offsets.push_back(words.size() * sizeof(uint32_t));
    if (command.dispatch == nullptr) continue;
    words.insert(words.end(), command.dispatch->parameters.begin(), command.dispatch->parameters.end());
    words.resize((words.size() + alignment - 1) / alignment * alignment);
  }
  if (words.empty()) return offsets;
  const OwnBuffer& buffer = parameters_.emplace(*gpu_, words.size() * sizeof(uint32_t), Placing::kOnDevice);
  for (size_t first = 0; first < words.size(); first += kLargestUpdate) {
    vk().CmdUpdateBuffer(handle_, buffer->handle, first * sizeof(uint32_t),
                         std::min(kLargestUpdate, words.size() - first) * sizeof(uint32_t), &words[first]);
  }
  return offsets;
}

void Recording::record_barrier(bool covers_transfers) {
  VkPipelineStageFlags stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_SHADER_WRITE_BIT,
                          VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_SHADER_READ_BIT};
  if (covers_transfers) {
    stages |= VK_PIPELINE_STAGE_TRANSFER_BIT;
    barrier.srcAccessMask |= VK_ACCESS_TRANSFER_WRITE_BIT;
    barrier.dstAccessMask |= VK_ACCESS_TRANSFER_WRITE_BIT | VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT;
  }
  vk().CmdPipelineBarrier(handle_, stages, stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void Recording::record_copy(const Command& command) {
  const VkDescriptorBufferInfo from = resolve(command.ranges.front());
  const VkDescriptorBufferInfo to = resolve(command.ranges[kResultSlot]);
  const VkBufferCopy copy{from.offset, to.offset, from.range};
  vk().CmdCopyBuffer(handle_, from.buffer, to.buffer, 1, &copy);
}

VkDescriptorBufferInfo Recording::resolve(const Range& range) {
  const std::shared_ptr<const Gpu::Buffer> buffer = gpu_->find(range.start.buffer);
  if (range.start.offset > buffer->size || range.size > buffer->size - range.start.offset)
    throw Error("a tensor reaches past the end of its buffer");
  buffers_[range.start.buffer] = buffer;
  return {buffer->handle, range.start.offset, range.size};
}

void Recording::record_dispatch(size_t position, size_t parameters_offset, const VkDescriptorBufferInfo& failure) {
  const Command& command = commands_[position];
  const Dispatch& dispatch = *command.dispatch;
  VkDescriptorSetLayout layout = gpu_->set_layout();
  const VkDescriptorSetAllocateInfo allocation{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                               pools_.descriptors, 1, &layout};
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(vk().AllocateDescriptorSets(pools_.device, &allocation, &set), kRecording);

  // A slot that is not used must be bound all the same, and the parameters are only ever read.
  const VkDescriptorBufferInfo parameters{parameters_ ? (*parameters_)->handle : VK_NULL_HANDLE, parameters_offset,
                                          dispatch.parameters.size() * sizeof(uint32_t)};
  std::array<VkDescriptorBufferInfo, kStorageBindings> storage{};
  for (size_t slot = 0; slot < command.ranges.size(); ++slot)
    storage[slot] = command.ranges[slot].size == 0 ? VkDescriptorBufferInfo{parameters.buffer, 0, 16}
                                                   : resolve(command.ranges[slot]);
  storage.back() = failure;
  std::array<VkWriteDescriptorSet, kStorageBindings + 1> writes{};
  for (uint32_t binding = 0; binding < writes.size(); ++binding) {
    const bool is_storage = binding < kStorageBindings;
    writes[binding] = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                       nullptr,
                       set,
                       binding,
                       0,
                       1,
                       is_storage ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
                       nullptr,
                       is_storage ? &storage[binding] : &parameters,
                       nullptr};
  }
  vk().UpdateDescriptorSets(pools_.device, writes.size(), writes.data(), 0, nullptr);

  const auto groups = static_cast<uint32_t>(dispatch.group_count);
  const uint32_t height = (groups - 1) / gpu_->adapter().properties.limits.maxComputeWorkGroupCount[0] + 1;
  vk().CmdBindPipeline(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, dispatch.pipeline);
  vk().CmdBindDescriptorSets(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, gpu_->pipeline_layout(), 0, 1, &set, 0, nullptr);
  const Launch launch{dispatch.group_count, dispatch.debug_handle, static_cast<uint32_t>(position)};
  vk().CmdPushConstants(handle_, gpu_->pipeline_layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Launch), &launch);
  vk().CmdDispatch(handle_, (groups - 1) / height + 1, height, 1);
}

}  // namespace ferrule::vulkan
