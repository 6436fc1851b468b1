#include "queue.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "waves.hpp"

namespace ferrule::vulkan {
namespace {

/// More than this goes through in several submissions.
constexpr size_t kLargestStaging = size_t{32} << 20U;

/// As in kernel.glsl.
struct Failure {
  enum Kind : uint32_t { kNone, kIndexOutOfRange, kDividedByZero, kLoopCutShort };

  Kind kind;
  uint32_t debug_handle;
  int64_t index;
  int32_t size;
  uint32_t position;
};

std::string text_of(const Failure& failure) {
  if (failure.kind == Failure::kIndexOutOfRange)
    return plugin::concatenate("the index ", failure.index, " is out of range for a size of ", failure.size);
  return failure.kind == Failure::kDividedByZero ? "an integer was divided by zero"
                                                 : "it needs longer loops than this software device can run";
}

}  // namespace

Queue::Queue(Gpu& gpu) : gpu_(&gpu), failures_(gpu, kLongestWave * kFailureBytes, Placing::kForDownloads) {
  std::memset(failures_->mapped, 0, failures_->size);
  const auto fence = make<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_FENCE_CREATE_INFO);
  check(vk().CreateFence(gpu.device(), &fence, nullptr, &fence_), "opening a queue");
}

// NOLINTNEXTLINE(bugprone-exception-escape): device() throws only in a forked child
Queue::~Queue() {
  if (!is_forked()) vk().DestroyFence(gpu_->device(), fence_, nullptr);
}

Queue::Room Queue::reserve(Staging& staging, size_t size) {
  const size_t capacity = staging.buffer ? (*staging.buffer)->size : 0;
  if (const size_t needed = staging.used + size; needed > capacity) {
    if (staging.used > 0) run_commands();
    const size_t larger = std::clamp<size_t>(std::bit_ceil(needed), 1 << 16, kLargestStaging);
    if (larger > capacity) staging.buffer.emplace(*gpu_, larger, staging.placing);
  }
  const OwnBuffer& buffer = staging.buffer.value();  // NOLINT(bugprone-unchecked-optional-access): the size is above 0
  const size_t offset = std::exchange(staging.used, staging.used + (size + 63) / 64 * 64);
  return {buffer.at(offset), buffer->mapped + offset};
}

void Queue::upload(const void* from, plugin::DeviceRegion to, size_t size) {
  check_is_not_forked();  // The child shares the mapped memory.
  for (size_t done = 0, part = 0; done < size; done += part) {
    part = std::min(size - done, kLargestStaging);
    const Room room = reserve(uploads_, part);
    std::memcpy(room.bytes, static_cast<const std::byte*>(from) + done, part);
    copy(room.region, {to.buffer, to.offset + done}, part);
  }
}

void Queue::download(plugin::DeviceRegion from, void* to, size_t size) {
  for (size_t done = 0, part = 0; done < size; done += part) {
    part = std::min(size - done, kLargestStaging);
    const Room room = reserve(downloads_, part);
    copy({from.buffer, from.offset + done}, room.region, part);
    deliveries_.push_back({room.bytes, static_cast<std::byte*>(to) + done, part});
  }
}

void Queue::copy(plugin::DeviceRegion from, plugin::DeviceRegion to, size_t size) {
  Command& command = commands_.emplace_back();
  command.ranges.front() = {from, size};
  command.ranges[kResultSlot] = {to, size};
}

const Recording& Queue::recording_of(const std::vector<Command>& commands) {
  // A runner has a few shapes, each perhaps with two sets of state and with steps on the CPU in between.
  constexpr size_t kMostRecordings = 64;
  const auto found = std::ranges::find_if(recordings_, [&](const Recording& known) { return known.is_of(commands); });
  if (found != recordings_.end()) {
    recordings_.splice(recordings_.begin(), recordings_, found);
  } else {
    recordings_.remove_if([](const Recording& known) { return known.is_stale(); });
    if (recordings_.size() == kMostRecordings) recordings_.pop_back();
    recordings_.emplace_front(*gpu_, commands, failures_);
  }
  return recordings_.front();
}

void Queue::run_commands() {
  const auto forget = [&] {
    commands_.clear();
    deliveries_.clear();
    uploads_.used = downloads_.used = 0;
  };
  if (commands_.empty()) return;
  try {
    VkDevice device = gpu_->device();
    check(vk().ResetFences(device, 1, &fence_), "starting its work");
    gpu_->submit(recording_of(commands_).handle(), fence_);
    check(vk().WaitForFences(device, 1, &fence_, VK_TRUE, UINT64_MAX), "doing its work");
  } catch (...) {
    forget();
    throw;
  }
  for (const auto& [from, to, size] : deliveries_) std::memcpy(to, from, size);
  forget();
  note_first_failure();
}

/// The later ones may only be its consequences.
void Queue::note_first_failure() {
  std::optional<Failure> first;
  for (size_t place = 0; place < kLongestWave; ++place) {
    Failure failure{};
    std::memcpy(&failure, failures_->mapped + place * kFailureBytes, sizeof(failure));
    if (failure.kind != Failure::kNone && (!first || failure.position < first->position)) first = failure;
  }
  if (!first) return;
  std::memset(failures_->mapped, 0, failures_->size);
  if (!error_) error_ = std::make_exception_ptr(NodeError(text_of(*first), first->debug_handle));
}

void Queue::wait() {
  try {
    run_commands();
  } catch (...) {
    if (!error_) throw;
  }
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

}  // namespace ferrule::vulkan
