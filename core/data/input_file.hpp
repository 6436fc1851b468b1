#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <span>

namespace ferrule::core {

/// An ordinary file that is open for reading. It stays the same file when its path is deleted or renamed over.
class InputFile {
 public:
  struct Status {
    using Time = std::chrono::sys_time<std::chrono::nanoseconds>;

    size_t size;
    Time written;  ///< which `cp -p` sets as it likes
    Time changed;  ///< which nobody can set, but which a rename or a new link moves too

    bool shows_a_write_since(const Status& earlier) const { return size != earlier.size || written != earlier.written; }
    bool operator==(const Status&) const = default;
  };

  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  int descriptor() const { return descriptor_; }
  Status status() const;
  /// Returns false if the file ends before the bytes are filled.
  bool read(size_t offset, std::span<std::byte> bytes) const;

 private:
  int descriptor_;
};

}  // namespace ferrule::core
