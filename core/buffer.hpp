#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "ferrule/plugin.h"

namespace ferrule::core {

constexpr size_t aligned_size(size_t size) {
  return (size + FERRULE_ALIGNMENT - 1) / FERRULE_ALIGNMENT * FERRULE_ALIGNMENT;
}

/// The bytes of a file, one part after another.
using Parts = std::span<const std::span<const std::byte>>;

/// Shared bytes, on the heap or in a mapped file. Copying a Buffer copies no bytes.
class Buffer {
 public:
  Buffer() = default;

  /// Aligned and padded as the plugin ABI promises. The contents are arbitrary. Counts towards the memory limit.
  static Buffer allocate(size_t size);
  static Buffer copy_of(std::span<const std::byte> bytes);
  /// The memory must outlive the buffer.
  static Buffer borrow(std::span<std::byte> bytes);
  /// Read-only. The file may be deleted or replaced meanwhile, but not written over.
  static Buffer map(const std::filesystem::path& path);

  const std::byte* data() const { return data_.get(); }
  /// Only for an allocated buffer.
  std::byte* mutable_data() const { return data_.get(); }
  size_t size() const { return size_; }
  std::span<const std::byte> bytes() const { return {data(), size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size_}; }

  /// Throws if the range does not lie inside.
  Buffer slice(size_t offset, size_t size) const;
  /// This buffer if it is aligned and padded, else a copy that is.
  Buffer aligned() const;
  /// Gives a mapped buffer's memory back to the system. Reading it again brings it back.
  void drop_pages() const;
  bool is_mapped() const { return is_mapped_; }
  /// Expires with the last buffer that shares these bytes.
  std::weak_ptr<const void> lifetime() const { return data_; }

 private:
  friend class Slabs;

  std::shared_ptr<std::byte> data_;
  size_t size_ = 0;
  size_t readable_size_ = 0;
  bool is_mapped_ = false;
};

/// Allocates buffers that will live about as long as each other, such as weights, side by side on huge pages. On small
/// pages, their faults would be a quarter of a small model's loading time.
class Slabs {
 public:
  Buffer allocate(size_t size);

 private:
  Buffer slab_;
  size_t used_ = 0;
  size_t requested_ = 0;
};

uint32_t checksum(std::span<const std::byte> bytes);

}  // namespace ferrule::core
