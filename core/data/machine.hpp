// How much of the machine this process may use. In a container that is less than the hardware has.
#pragma once

#include <cstddef>
#include <filesystem>
#include <limits>

namespace ferrule::core {

struct ContainerLimits {
  double cores = std::numeric_limits<double>::infinity();
  size_t memory = std::numeric_limits<size_t>::max();
};

/// The tightest limits of the process's control groups and their parents, in version 1 or 2. `root` holds `proc` and
/// `sys`.
ContainerLimits container_limits(const std::filesystem::path& root = "/");

/// The cores that the process may run on, or its CPU quota rounded up if that is less.
int usable_cores();
/// The physical memory in bytes, or the container's limit if that is less.
size_t usable_memory();

}  // namespace ferrule::core
