#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "ferrule/plugin.h"

namespace ferrule::core {

class MappedFile;

inline constexpr size_t kHugePage = size_t{2} << 20U;

constexpr size_t aligned_size(size_t size) {
  return (size + FERRULE_ALIGNMENT - 1) / FERRULE_ALIGNMENT * FERRULE_ALIGNMENT;
}

/// The bytes of a file, one part after another.
using Parts = std::span<const std::span<const std::byte>>;

/// Shared bytes, on the heap or in a mapped file. Copying a Buffer copies no bytes.
class Buffer {
 public:
  Buffer() = default;

  enum class Lifetime : uint8_t { kLong, kOneCall };

  /// Aligned and padded as the plugin ABI promises. The contents are arbitrary. Counts towards the memory limit.
  static Buffer allocate(size_t size, Lifetime lifetime = Lifetime::kLong);
  /// The same, of zeros. A page of it takes memory only once it is written.
  static Buffer zeros(size_t size);
  static Buffer copy_of(std::span<const std::byte> bytes);
  /// The memory must outlive the buffer.
  static Buffer borrow(std::span<std::byte> bytes);
  /// Read-only, and outside the memory limit. A small file is read whole. Of a large one, read only what is kept, or
  /// read inside while_unchanged(). The file may be deleted or renamed over at any time.
  static Buffer map(const std::filesystem::path& path);

  const std::byte* data() const { return data_.get(); }
  /// Only for an allocated buffer.
  std::byte* mutable_data() const { return data_.get(); }
  size_t size() const { return size_; }
  std::span<const std::byte> bytes() const { return {data(), size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size_}; }

  /// True if it is at least a page of nothing but zeros, which is not worth storing or copying.
  bool is_blank() const;

  /// Throws if the range does not lie inside.
  Buffer slice(size_t offset, size_t size) const;
  /// This buffer if it is aligned and padded, else a copy that is.
  Buffer aligned() const;
  /// True if another buffer has these bytes too.
  bool is_shared() const { return data_.use_count() > 1; }
  /// Expires with the last buffer that shares these bytes.
  std::weak_ptr<const void> lifetime() const { return data_; }

  // The rest is about mapped buffers, and changes nothing for others. core/data/mapped_file.hpp has the idea.

  bool is_mapped() const { return file_ != nullptr; }
  Buffer whole_file() const;
  /// Returns what the body does, which may read the file on any thread. Throws if the file was written to meanwhile, or
  /// if a watched part that is not kept has changed.
  template <class Body>
  auto while_unchanged(const Body& body) const {
    if constexpr (std::is_void_v<decltype(body())>) {
      guard(body);
    } else {
      std::optional<decltype(body())> result;
      guard([&] { result.emplace(body()); });
      return std::move(result).value();  // NOLINT(bugprone-unchecked-optional-access): guard() ran the body, or threw
    }
  }
  /// The same bytes, which must keep this checksum for as long as the result or a slice of it lives.
  Buffer watched(uint32_t checksum) const;
  /// Inside while_unchanged(): makes those of the buffers that lie in this file independent of it.
  void keep(std::span<const Buffer> buffers) const;
  /// Gives the memory back to the system, unless it is kept. Reading it again brings it back.
  void drop_pages() const;

 private:
  friend class Slabs;

  void guard(const std::function<void()>& body) const;

  std::shared_ptr<std::byte> data_;
  size_t size_ = 0;
  size_t readable_size_ = 0;
  std::shared_ptr<MappedFile> file_;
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
