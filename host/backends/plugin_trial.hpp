// Loads plugin files in child processes, where they can do this one no harm.
#pragma once

#include <chrono>
#include <filesystem>
#include <span>
#include <vector>

#include "ferrule/reports.hpp"

namespace ferrule::host {

inline constexpr std::chrono::seconds kTrialTime{10};

/// The files that end their process or hold it up, in order. One that is merely no plugin is not among them. Throws if
/// no child can be started.
std::vector<PluginFailure> find_harmful(std::span<const std::filesystem::path> files,
                                        std::chrono::milliseconds time_limit);

}  // namespace ferrule::host
