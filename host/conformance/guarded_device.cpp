#include "host/conformance/guarded_device.hpp"

#include <algorithm>
#include <vector>

#include "host/conformance/fault.hpp"

namespace ferrule::conformance {
namespace {

constexpr uint8_t kMark = 0xA5;

}  // namespace

GuardedRegion::GuardedRegion(const host::Device& device, host::Queues& queues, std::span<const std::byte> contents,
                             bool is_padded)
    : queues_(&queues),
      margin_(std::max<size_t>(device.abi.alignment, 256) + (is_padded ? 0 : sizeof(double))),
      size_(contents.size()),
      memory_(host::Memory::allocate(&device, size_ + 2 * margin_)) {
  std::vector<std::byte> whole(memory_.size, std::byte{kMark});
  std::ranges::copy(contents, whole.data() + margin_);
  queues.copy(host::on_host(whole.data()), memory_.address, whole.size());
}

core::Buffer GuardedRegion::read(const char* what) const {
  const core::Buffer whole = queues_->read(memory_.address, memory_.size);
  const auto is_marked = [](std::span<const std::byte> bytes) {
    return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{kMark}; });
  };
  expect(is_marked(whole.bytes().first(margin_)), "overrun", "it wrote before the start of {} on the device", what);
  expect(is_marked(whole.bytes().last(margin_)), "overrun", "it wrote past the end of {} on the device", what);
  return core::Buffer::copy_of(whole.bytes().subspan(margin_, size_));
}

void check_transfers(const host::Device& device) {
  // Odd sizes and offsets, and one that is larger than most staging buffers.
  for (const size_t wanted : {size_t{1}, size_t{1001}, (size_t{40} << 20U) + 3}) {
    const size_t size = std::min<size_t>(wanted, device.abi.largest_buffer - 16);
    const host::Memory first = host::Memory::allocate(&device, size + 8);
    const host::Memory second = host::Memory::allocate(&device, size + 8);
    std::vector<uint8_t> sent(size);
    for (size_t at = 0; at < size; ++at) sent[at] = static_cast<uint8_t>(at % 127 + 1);
    std::vector<uint8_t> source = sent;
    std::vector<uint8_t> landed(size);
    std::vector<uint8_t> copied(size);
    host::Queues queues;
    queues.copy(host::on_host(source.data()), first.address + 3, size);
    std::ranges::fill(source, kMark);
    queues.copy(first.address + 3, second.address + 5, size);
    queues.copy(first.address + 3, host::on_host(landed.data()), size);
    queues.copy(second.address + 5, host::on_host(copied.data()), size);
    queues.wait();
    expect(landed.back() != 0, "missing wait", "a download had not landed when wait returned");
    expect(landed.back() != kMark, "missing wait", "an upload read the host's bytes after it had returned");
    expect(landed == sent, "wrong transfer", "{} bytes that went up came down changed", size);
    expect(copied == sent, "wrong transfer", "a copy of {} bytes within the device changed them", size);
  }
}

std::optional<uint64_t> allocated_bytes(const host::Device* device) {
  if (device == nullptr || device->abi.allocated_bytes == nullptr) return {};
  return device->abi.allocated_bytes(device->abi.state);
}

}  // namespace ferrule::conformance
