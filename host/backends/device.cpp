#include "host/backends/device.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/limits.hpp"
#include "host/backends/abi_call.hpp"

namespace ferrule::host {
namespace {

FerruleDevice with_defaults(FerruleDevice abi) {
  core::check(abi.allocate != nullptr && abi.release != nullptr && abi.open_queue != nullptr &&
                  abi.close_queue != nullptr && abi.upload != nullptr && abi.download != nullptr &&
                  abi.copy != nullptr && abi.wait != nullptr,
              "its device lacks a function");
  abi.alignment = std::max<uint32_t>(abi.alignment, FERRULE_ALIGNMENT);
  core::check(std::has_single_bit(abi.alignment), "its device's alignment is no power of two");
  if (abi.dlpack_type == 0) abi.dlpack_type = FERRULE_DLPACK_OTHER;
  abi.largest_buffer = (abi.largest_buffer == 0 ? UINT64_MAX / 2 : abi.largest_buffer) / abi.alignment * abi.alignment;
  if (!(abi.cycles_per_transfer > 0)) abi.cycles_per_transfer = 30'000;
  if (!(abi.bytes_per_cycle > 0)) abi.bytes_per_cycle = 4;
  return abi;
}

template <class Call>
void call_queue(const Device& device, const Call& call) {
  ErrorSlot error;
  if (call(error.abi()) != FERRULE_OK) throw QueueError(device, error.message(), error.debug_handle());
}

void count(std::atomic<uint64_t>& counter, uint64_t more = 1) { counter.fetch_add(more, std::memory_order_relaxed); }

}  // namespace

const Device& Device::of(const FerruleDevice& described, const std::string& backend) {
  static auto* const known = new std::map<const FerruleDevice*, std::unique_ptr<const Device>>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<const Device>& device = (*known)[&described];
  // NOLINTNEXTLINE(modernize-make-unique): it cannot brace an aggregate, and this one does not move
  if (!device) device.reset(new Device{backend, with_defaults(read_struct(described))});
  return *device;
}

bool overlap(Address left, size_t left_size, Address right, size_t right_size) {
  if (left.device != right.device || left_size == 0 || right_size == 0) return false;
  // A handle is no address, but where it is one, two tensors may name the same bytes in different ways.
  const bool has_addresses = left.device == nullptr || left.device->has_addresses();
  if (!has_addresses && left.data != right.data) return false;
  const auto start_of = [](Address address) { return reinterpret_cast<uintptr_t>(address.data) + address.offset; };
  return start_of(left) < start_of(right) + right_size && start_of(right) < start_of(left) + left_size;
}

Memory Memory::of(const core::Buffer& buffer) {
  return {on_host(buffer.data()), buffer.size(), buffer.lifetime().lock()};
}

Memory Memory::allocate(const Device* device, size_t size) {
  if (device == nullptr) return of(core::Buffer::allocate(size));
  const FerruleDevice& abi = device->abi;
  const auto refuse = [&](std::string_view reason) {
    throw core::PastLimit(fmt::format("{} cannot allocate {} bytes of device memory: {}", device->name, size, reason));
  };
  if (size > abi.largest_buffer) refuse(fmt::format("its largest buffer has {}", abi.largest_buffer));
  const size_t padded = (std::max<size_t>(size, 1) + abi.alignment - 1) / abi.alignment * abi.alignment;
  void* buffer = nullptr;
  ErrorSlot error;
  if (abi.allocate(abi.state, padded, &buffer, error.abi()) != FERRULE_OK) refuse(error.message());
  if (buffer == nullptr) refuse("it gave no buffer");
  return {{device, buffer}, size, std::shared_ptr<void>(buffer, [&abi](void* own) { abi.release(abi.state, own); })};
}

Queues::~Queues() {
  drain();
  for (const Queue& queue : queues_) queue.device->abi.close_queue(queue.handle);
}

Queues::Queue& Queues::queue_of(const Device& device) {
  if (const auto found = std::ranges::find(queues_, &device, &Queue::device); found != queues_.end()) return *found;
  void* handle = nullptr;
  call_queue(device, [&](FerruleError* error) { return device.abi.open_queue(device.abi.state, &handle, error); });
  return queues_.emplace_back(Queue{&device, handle});
}

void* Queues::for_work(const Device& device, bool writes_to_host) {
  Queue& queue = queue_of(device);
  // Two devices must not write the same host memory in the wrong order.
  if (writes_to_host && !queue.is_writing_to_host) wait_for_host();
  queue.is_busy = true;
  if (writes_to_host) queue.is_writing_to_host = is_writing_to_host_ = true;
  return queue.handle;
}

std::optional<intptr_t> Queues::native_stream(const Device& device) {
  const intptr_t stream = device.abi.native_stream == nullptr ? 0 : device.abi.native_stream(queue_of(device).handle);
  return stream == 0 ? std::nullopt : std::optional(stream);
}

bool Queues::is_busy(const Device& device) const {
  return std::ranges::any_of(queues_, [&](const Queue& queue) { return queue.device == &device && queue.is_busy; });
}

void Queues::copy(Address from, Address to, size_t size) {
  if (from == to || size == 0) return;
  if (from.device == nullptr) wait_for_host();
  if (from.device == nullptr && to.device == nullptr) {
    std::memcpy(to.data, from.data, size);
    return;
  }
  if (from.device != nullptr && to.device != nullptr && from.device != to.device)
    return copy(on_host(read(from, size).data()), to, size);
  const Device& device = from.device != nullptr ? *from.device : *to.device;
  void* const queue = for_work(device, to.device == nullptr);
  call_queue(device, [&](FerruleError* error) {
    if (from.device == nullptr) {
      count(device.counters.uploads);
      count(device.counters.uploaded_bytes, size);
      return device.abi.upload(queue, from.data, to.data, to.offset, size, error);
    }
    if (to.device == nullptr) {
      count(device.counters.downloads);
      count(device.counters.downloaded_bytes, size);
      return device.abi.download(queue, from.data, from.offset, to.data, size, error);
    }
    count(device.counters.copies);
    return device.abi.copy(queue, from.data, from.offset, to.data, to.offset, size, error);
  });
}

void Queues::copy_now(Address from, Address to, size_t size) try {
  copy(from, to, size);
  wait();
} catch (...) {
  drain();
  throw;
}

core::Buffer Queues::read(Address from, size_t size) {
  core::Buffer buffer = core::Buffer::allocate(size);
  copy_now(from, on_host(buffer.data()), size);
  return buffer;
}

void Queues::wait_where(bool (*is_wanted)(const Queue& queue)) {
  for (Queue& queue : queues_) {
    if (!queue.is_busy || !is_wanted(queue)) continue;
    queue.is_busy = queue.is_writing_to_host = false;
    count(queue.device->counters.waits);
    call_queue(*queue.device, [&](FerruleError* error) { return queue.device->abi.wait(queue.handle, error); });
  }
  is_writing_to_host_ = false;
}

void Queues::drain() noexcept {
  for (Queue& queue : queues_) {
    ErrorSlot ignored;
    if (std::exchange(queue.is_busy, false)) queue.device->abi.wait(queue.handle, ignored.abi());
    queue.is_writing_to_host = false;
  }
  is_writing_to_host_ = false;
}

}  // namespace ferrule::host
