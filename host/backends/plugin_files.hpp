// Finds the files that may be plugins, without loading any into this process.
#pragma once

#include <chrono>
#include <filesystem>
#include <set>
#include <vector>

#include "ferrule/ferrule.hpp"

namespace ferrule::host {

struct PluginFiles {
  std::vector<std::filesystem::path> paths;  ///< in the order of the search
  std::vector<PluginFailure> failures;
  std::set<std::filesystem::path>
      untried{};  ///< the paths that must be tried in a child process before they are loaded
};

PluginFiles find_plugin_files(const std::vector<std::filesystem::path>& named_folders,
                              ferrule::Registry::Search search);

/// Marks as untried all but the plugins that were shipped with Ferrule.
PluginFiles with_trials(PluginFiles files);

/// Tries every file now, and makes a failure of one that ends its process or holds it up.
PluginFiles screen(const PluginFiles& files, std::chrono::milliseconds time_limit);

/// Those of FERRULE_PLUGIN_PATH, then the user's data folder.
std::vector<std::filesystem::path> environment_folders();

/// The folder of the library or program that holds this code.
std::filesystem::path library_folder();

}  // namespace ferrule::host
