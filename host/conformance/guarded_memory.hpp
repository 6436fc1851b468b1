// Memory in which a plugin's stray access faults at once, and in which the address tells what it did wrong.
#pragma once

#include <cstddef>
#include <memory_resource>
#include <span>

namespace ferrule::conformance {

/// A buffer in pages of its own, between inaccessible ones. When it is destroyed its addresses stay reserved and
/// inaccessible, until `forget_guarded_memory`. For one thread.
class GuardedBuffer {
 public:
  /// A padded buffer is as the ABI promises. A plain one ends at the very edge, and may be aligned to only one element.
  GuardedBuffer(size_t size, bool is_padded, std::byte fill);
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  std::byte* data() const { return bytes_.data(); }
  std::span<std::byte> bytes() const { return bytes_; }

  /// From now on a write means that the plugin wrote to an input.
  void make_read_only();
  /// Throws a Fault if the bytes around the buffer have changed.
  void check_surroundings(const char* what) const;

 private:
  size_t region_;
  std::span<std::byte> bytes_;
};

/// For the structs that the host lends a plugin during one call.
std::pmr::memory_resource& guarded_structs();

/// Releases everything. No GuardedBuffer may be left.
void forget_guarded_memory();

/// Has a crash in guarded memory first write a line of the protocol, with the fault and a message, to this file.
void explain_crashes_to(int file);

}  // namespace ferrule::conformance
