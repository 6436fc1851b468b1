// Finds the commands that may run at the same time. A barrier costs as much as a small kernel does.
#pragma once

#include <span>
#include <vector>

#include "command.hpp"

namespace ferrule::vulkan {

inline constexpr size_t kLongestWave = 4;

/// Cuts the list into runs in which no command writes what another reads or writes.
std::vector<std::span<const Command>> waves_of(std::span<const Command> commands);

}  // namespace ferrule::vulkan
