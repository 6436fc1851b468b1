#pragma once

#include <filesystem>
#include <vector>

#include "core/data/buffer.hpp"

namespace ferrule::core {

/// Writes files beside their paths, and renames them only when all are whole. So a failure or a kill leaves the earlier
/// ones as they were.
class StagedFiles {
 public:
  StagedFiles() = default;
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  /// Removes what was not committed.
  ~StagedFiles();

  void add(const std::filesystem::path& path, Parts parts);
  void commit();

 private:
  struct Staged {
    std::filesystem::path temporary;
    std::filesystem::path target;
  };

  std::vector<Staged> staged_;
};

/// The same for one file.
void write_atomically(const std::filesystem::path& path, Parts parts);

}  // namespace ferrule::core
