// Finds the files that may be plugins, without loading any into this process.
#pragma once

#include <chrono>
#include <filesystem>
#include <vector>

#include "ferrule/ferrule.hpp"

namespace ferrule::host {

struct PluginFiles {
  std::vector<std::filesystem::path> paths;  ///< in the order of the search
  std::vector<PluginFailure> failures;
};

PluginFiles find_plugin_files(const std::vector<std::filesystem::path>& named_folders, Registry::Search search);

/// Loads each file in a child process, and makes a failure of one that ends that process or holds it up.
PluginFiles screen(const PluginFiles& files, std::chrono::milliseconds time_limit);
/// How that process ends if all goes well. A plugin that calls exit(0) must not pass.
inline constexpr int kSurvivedStatus = 77;

/// Those of FERRULE_PLUGIN_PATH, then the user's data folder.
std::vector<std::filesystem::path> environment_folders();

/// The folder of the library or program that holds this code.
std::filesystem::path library_folder();

}  // namespace ferrule::host
