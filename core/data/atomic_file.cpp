#include "core/data/atomic_file.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "core/data/check.hpp"

namespace ferrule::core {

namespace fs = std::filesystem;

StagedFiles::~StagedFiles() {
  for (const Staged& file : staged_) std::remove(file.temporary.c_str());
}

void StagedFiles::add(const fs::path& path, Parts parts) {
  std::error_code failure;
  // Resolving links first replaces the file that a link points to, not the link.
  const fs::path target = fs::weakly_canonical(path, failure);
  check(!failure, "cannot write {}: {}", path.string(), failure.message());
  check(!fs::exists(target) || fs::is_regular_file(target), "cannot write {}: it is not an ordinary file",
        path.string());

  const fs::path temporary = target.parent_path() / fmt::format(".ferrule-{:08x}.tmp", std::random_device()());
  std::FILE* file = std::fopen(temporary.c_str(), "wbx");
  if (file == nullptr) fail("cannot write {}: {}", path.string(), std::generic_category().message(errno));
  staged_.push_back({temporary, target});
  // Some file systems have no permissions to keep.
  std::error_code ignored;
  if (fs::exists(target)) fs::permissions(temporary, fs::status(target, ignored).permissions(), ignored);

  const auto write = [&](std::span<const std::byte> part) {
    return part.empty() || std::fwrite(part.data(), 1, part.size(), file) == part.size();
  };
  if (!std::ranges::all_of(parts, write) || std::fflush(file) != 0 || fsync(fileno(file)) != 0) {
    failure.assign(errno, std::generic_category());
  }
  if (std::fclose(file) != 0 && !failure) failure.assign(errno, std::generic_category());
  check(!failure, "cannot write {}: {}", path.string(), failure.message());
}

void StagedFiles::commit() {
  for (const auto& [temporary, target] : staged_) {
    std::error_code failure;
    fs::rename(temporary, target, failure);
    check(!failure, "cannot write {}: {}", target.string(), failure.message());
  }
  staged_.clear();
}

void write_atomically(const fs::path& path, Parts parts) {
  StagedFiles files;
  files.add(path, parts);
  files.commit();
}

}  // namespace ferrule::core
