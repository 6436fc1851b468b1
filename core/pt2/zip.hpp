#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/buffer.hpp"

namespace ferrule::core {

/// A zip archive in memory. Throws if it is damaged.
class Zip {
 public:
  explicit Zip(Buffer file);
  Zip(const Zip&) = delete;
  Zip& operator=(const Zip&) = delete;
  ~Zip();

  static bool is_zip(const Buffer& file) { return file.text().starts_with("PK\x03\x04"); }

  bool contains(const std::string& name) const;
  /// The names that end in the suffix, in sorted order.
  std::vector<std::string> names_ending_in(std::string_view suffix) const;
  /// Checks the entry's CRC. An entry that is not compressed shares the archive's memory.
  Buffer read(const std::string& name) const;

 private:
  struct Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace ferrule::core
