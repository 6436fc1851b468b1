// Presents where the time of a call goes.
#pragma once

#include <filesystem>
#include <vector>

#include "terminal.hpp"

namespace ferrule::cli {

/// Tables by backend, operator, module and step.
void say_profile(const std::vector<StepProfile>& steps);
/// The same tables, whole.
Json profile_json(const std::vector<StepProfile>& steps);
/// In the Trace Event format, which Perfetto opens.
void write_trace(const std::vector<StepProfile>& steps, const std::filesystem::path& path);

}  // namespace ferrule::cli
