#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/data/buffer.hpp"

namespace ferrule::core {

/// A zip archive in memory. Throws if it is damaged.
class Zip {
 public:
  explicit Zip(Buffer file);

  static bool is_zip(const Buffer& file) { return file.text().starts_with("PK\x03\x04"); }

  bool contains(const std::string& name) const { return entries_.contains(name); }
  /// The names that end in the suffix, in sorted order.
  std::vector<std::string> names_ending_in(std::string_view suffix) const;
  /// Checks the entry's CRC. An entry that is not compressed shares the archive's memory, and is watched.
  Buffer read(const std::string& name, size_t largest_size = SIZE_MAX) const;

 private:
  struct Entry {
    uint64_t method = 0;
    uint64_t crc = 0;
    uint64_t size = 0;
    uint64_t stored_size = 0;
    uint64_t header_offset = 0;
  };

  Buffer file_;
  std::map<std::string, Entry> entries_;
  mutable std::map<std::string, Buffer> read_;  ///< Tied weights share an entry.
  mutable size_t unpacked_size_ = 0;
};

}  // namespace ferrule::core
