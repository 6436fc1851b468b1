// The checks of a device's memory, which no page protection can guard.
#pragma once

#include <optional>

#include "host/backends/device.hpp"

namespace ferrule::conformance {

/// A buffer of its own on the device, with known bytes on either side of the contents.
class GuardedRegion {
 public:
  /// A region that is not padded is aligned only for its elements.
  GuardedRegion(const host::Device& device, host::Queues& queues, std::span<const std::byte> contents, bool is_padded);

  host::Address address() const { return memory_.address + margin_; }
  /// Throws a Fault if the bytes around the contents have changed.
  core::Buffer read(const char* what) const;

 private:
  host::Queues* queues_;
  size_t margin_;
  size_t size_;
  host::Memory memory_;
};

/// Moves known bytes up, across and down. Throws a Fault unless they arrive, and in time.
void check_transfers(const host::Device& device);

/// Nothing if the device does not say.
std::optional<uint64_t> allocated_bytes(const host::Device* device);

}  // namespace ferrule::conformance
