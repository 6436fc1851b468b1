// Presents where the time of a call goes.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "terminal.hpp"

namespace ferrule::cli {

/// Tables by backend, operator, module and step.
void say_profile(const std::vector<StepProfile>& steps);
/// The same tables, whole.
Json profile_json(const std::vector<StepProfile>& steps);
/// The time of each step, under the name of its node with the most arithmetic.
std::map<std::string, double> milliseconds_by_node(const std::vector<StepProfile>& steps);
/// In the Trace Event format, which Perfetto opens.
void write_trace(const std::vector<StepProfile>& steps, const std::filesystem::path& path);

}  // namespace ferrule::cli
