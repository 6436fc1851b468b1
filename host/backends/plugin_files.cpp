#include "host/backends/plugin_files.hpp"

#include <algorithm>
#include <boost/dll/runtime_symbol_info.hpp>
#include <cstdlib>
#include <sstream>

#include "core/data/check.hpp"
#include "host/backends/abi_call.hpp"
#include "host/backends/plugin_trial.hpp"
#include "shipped_plugins.hpp"

namespace ferrule::host {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name) { return text_or_empty(std::getenv(name)); }

void scan(const fs::path& folder, bool must_exist, PluginFiles& found) {
  std::error_code failure;
  const std::set<fs::path> files = folder.extension() == ".so" && fs::is_regular_file(folder, failure)
                                       ? std::set{folder}
                                       : std::set<fs::path>(fs::directory_iterator(folder, failure), {});
  if (failure && (must_exist || failure != std::errc::no_such_file_or_directory))
    found.failures.push_back({folder, "cannot read the folder: " + failure.message()});
  for (const fs::path& file : files) {
    if (file.extension() == ".so") {
      found.paths.push_back(fs::absolute(file));  // It may be opened after the current folder has changed.
    } else if (file.filename().string().starts_with("libferrule_")) {
      found.failures.push_back({file, "not loaded, as its name does not end in .so"});
    }
  }
}

fs::path shipped_folder() { return library_folder() / "ferrule/plugins"; }

/// Others may be installed in the same folder.
bool is_shipped(const fs::path& file, const fs::path& folder) {
  std::error_code ignored;
  return std::string_view(kShippedPlugins).find(fmt::format(";{};", file.filename().string())) != std::string::npos &&
         fs::equivalent(file.parent_path(), folder, ignored);
}

}  // namespace

std::vector<fs::path> environment_folders() {
  std::vector<fs::path> folders;
  std::istringstream list(environment("FERRULE_PLUGIN_PATH"));
  for (std::string folder; std::getline(list, folder, ':');) {
    // To a shell an empty entry means the current folder, which is never searched.
    if (!folder.empty()) folders.emplace_back(folder);
  }
  fs::path data = environment("XDG_DATA_HOME");
  if (!data.is_absolute()) data = fs::path(environment("HOME")) / ".local/share";
  if (data.is_absolute()) folders.push_back(data / "ferrule/plugins");
  return folders;
}

fs::path library_folder() { return fs::canonical(boost::dll::this_line_location()).parent_path(); }

PluginFiles find_plugin_files(const std::vector<fs::path>& named_folders, ferrule::Registry::Search search) {
  std::vector<fs::path> folders = named_folders;
  if (search == ferrule::Registry::Search::kEnvironment)
    std::ranges::move(environment_folders(), std::back_inserter(folders));
  if (search != ferrule::Registry::Search::kNamedOnly) folders.push_back(shipped_folder());

  PluginFiles found;
  std::set<fs::path> seen;
  for (size_t index = 0; index < folders.size(); ++index) {
    std::error_code failure;
    const fs::path resolved = fs::canonical(folders[index], failure);
    if (failure || seen.insert(resolved).second) scan(folders[index], index < named_folders.size(), found);
  }
  return found;
}

PluginFiles with_trials(PluginFiles files) {
  const fs::path folder = shipped_folder();
  for (const fs::path& file : files.paths) {
    if (!is_shipped(file, folder)) files.untried.insert(file);
  }
  return files;
}

PluginFiles screen(const PluginFiles& files, std::chrono::milliseconds time_limit) {
  PluginFiles screened{files.paths, files.failures};
  for (const PluginFailure& failure : find_harmful(files.paths, time_limit)) {
    std::erase(screened.paths, failure.path);
    screened.failures.push_back(failure);
  }
  return screened;
}

}  // namespace ferrule::host
