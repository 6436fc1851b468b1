#pragma once

#include <filesystem>
#include <vector>

#include "host/program/program.hpp"

namespace ferrule::host {

/// Writes the payloads, the arrays that they lack and manifest.json, in place of an earlier model's. Returns the paths
/// of the payloads.
std::vector<std::filesystem::path> extract(Program& model, const std::filesystem::path& folder);

}  // namespace ferrule::host
