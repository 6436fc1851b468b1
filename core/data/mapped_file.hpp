// A mapping shows whatever is written to its file later, and a private copy of a whole model would cost start-up time
// and as much memory again as its packed weights. So each part of a mapped file is in one of two states:
//
// - Kept: private memory has taken its place, at the same address. It may be read at any time.
// - In the file: it may be read only inside while_unchanged(), which throws if a watched part is no longer what it was.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/data/buffer.hpp"
#include "core/data/input_file.hpp"

namespace ferrule::core {

/// Safe to share between threads. Buffer is the way to use it, and says what each function promises.
class MappedFile {
 public:
  /// The name is for messages.
  MappedFile(std::unique_ptr<const InputFile> file, size_t size, std::string name);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<std::byte> bytes() const { return bytes_; }

  void while_unchanged(const std::function<void()>& body);
  /// Until the lifetime expires.
  void watch(std::span<const std::byte> part, uint32_t checksum, std::weak_ptr<const void> lifetime);
  void keep(Parts parts);
  void drop_pages(std::span<const std::byte> part);

 private:
  struct Watched {
    std::span<const std::byte> bytes;
    uint32_t checksum;
    std::weak_ptr<const void> lifetime;
  };
  struct Pages {
    size_t begin;
    size_t end;
  };

  void check_unchanged(bool is_unchanged) const;
  Pages pages_of(std::span<const std::byte> part) const;

  // These need the mutex to be held.
  std::vector<Pages> runs_in_file(Pages pages) const;
  void drop(Pages pages) const;
  void replace_with_copy(Pages pages);
  bool is_intact(const InputFile::Status& status);

  std::unique_ptr<const InputFile> file_;
  std::string name_;
  size_t page_size_;
  std::span<std::byte> bytes_;

  std::mutex mutex_;
  std::string is_kept_;  ///< 0 or 1 for each page; a string, for its fast search
  std::vector<Watched> watched_;
  std::optional<InputFile::Status> intact_status_;  ///< While the file has it, the checksums need not be computed.
  bool is_spoilt_ = false;  ///< The file changed under a reader, which may have left wrong bytes in a cache.
};

}  // namespace ferrule::core
