// The authority on these files is Documentation/admin-guide/cgroup-v2.rst and cgroup-v1/ in Linux's source.
#include "core/data/machine.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <string>
#include <thread>

namespace ferrule::core {
namespace {

/// A missing file, "max" and -1 all mean that there is no limit, and all read as a number below 1.
void tighten_by_group(const std::filesystem::path& group, ContainerLimits& limits) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  if (quota > 0 && period > 0)
    limits.cores = std::min(limits.cores, static_cast<double>(quota) / static_cast<double>(period));

  int64_t memory = 0;
  std::ifstream(group / "memory.max") >> memory;
  std::ifstream(group / "memory.limit_in_bytes") >> memory;
  if (memory > 0) limits.memory = std::min(limits.memory, static_cast<size_t>(memory));
}

int allowed_cores() {
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

const ContainerLimits& own_limits() {
  static const ContainerLimits limits = container_limits();
  return limits;
}

}  // namespace

ContainerLimits container_limits(const std::filesystem::path& root) {
  ContainerLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is "id:controllers:path", and version 2 lists no controllers.
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    // A container may see its own group at the top, in which case the folders below it do not exist.
    std::filesystem::path group = root / "sys/fs/cgroup" / controllers;
    tighten_by_group(group, limits);
    for (const std::filesystem::path& part : std::filesystem::path(path).relative_path())
      tighten_by_group(group /= part, limits);
  }
  return limits;
}

int usable_cores() { return static_cast<int>(std::min<double>(allowed_cores(), std::ceil(own_limits().cores))); }

size_t usable_memory() {
  return std::min(static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)), own_limits().memory);
}

}  // namespace ferrule::core
