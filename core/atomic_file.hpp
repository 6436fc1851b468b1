#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace ferrule::core {

/// Writes the parts beside `path` and then renames the result, so that a failure leaves an earlier file whole.
void write_atomically(const std::filesystem::path& path, std::span<const std::span<const std::byte>> parts);

}  // namespace ferrule::core
