#pragma once

#include <filesystem>

#include "core/buffer.hpp"

namespace ferrule::core {

/// Writes the parts beside `path` and then renames the result, so that a failure leaves an earlier file whole.
void write_atomically(const std::filesystem::path& path, Parts parts);

}  // namespace ferrule::core
