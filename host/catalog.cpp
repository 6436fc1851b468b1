#include "host/catalog.hpp"

#include <algorithm>
#include <boost/dll/runtime_symbol_info.hpp>
#include <cstdlib>
#include <range/v3/view/transform.hpp>
#include <set>
#include <sstream>
#include <utility>

#include "core/check.hpp"
#include "host/abi_call.hpp"
#include "host/custom_operators.hpp"
#include "host/payload_file.hpp"

namespace ferrule::host {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name) { return text_or_empty(std::getenv(name)); }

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

Catalog Catalog::discover(const std::vector<fs::path>& named_folders, Registry::Search search) {
  std::vector<fs::path> folders = named_folders;
  if (search == Registry::Search::kEnvironment) std::ranges::move(environment_folders(), std::back_inserter(folders));
  if (search != Registry::Search::kNamedOnly) folders.push_back(library_folder() / "ferrule/plugins");

  Catalog catalog;
  std::set<fs::path> seen;
  for (size_t index = 0; index < folders.size(); ++index) {
    std::error_code failure;
    const fs::path resolved = fs::canonical(folders[index], failure);
    if (failure || seen.insert(resolved).second) catalog.scan(folders[index], index < named_folders.size());
  }
  return catalog;
}

Catalog::Catalog() { custom_operators_.emplace(kPayloadFile, payload_file_operator()); }

void Catalog::scan(const fs::path& folder, bool must_exist) {
  std::error_code failure;
  const std::set<fs::path> files = folder.extension() == ".so" && fs::is_regular_file(folder, failure)
                                       ? std::set{folder}
                                       : std::set<fs::path>(fs::directory_iterator(folder, failure), {});
  if (failure && (must_exist || failure != std::errc::no_such_file_or_directory)) {
    failures_.push_back({folder, "cannot read the folder: " + failure.message()});
  }
  for (const fs::path& file : files) {
    try {
      if (file.extension() == ".so") {
        add(PluginLibrary::open(file));
      } else {
        core::check(!file.filename().string().starts_with("libferrule_"),
                    "not loaded, as its name does not end in .so");
      }
    } catch (const Error& error) {
      failures_.push_back({file, error.what()});
    }
  }
}

void Catalog::add(PluginLibrary library) {
  if (const Entry* earlier = find(library.name)) {
    failures_.push_back({library.path, fmt::format("shadowed by {}", earlier->library.path.string()), true});
    return;
  }
  const auto defaults = std::make_shared<const DefaultBackend>(library);
  // Built-in operators are looked up first, and of two declarations the first stays.
  custom_operators_.merge(custom_operators_of(defaults));
  entries_.push_back({std::move(library), defaults->backend.info()});
}

const Catalog::Entry* Catalog::find(std::string_view name) const {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.library.name == name; });
  return found == entries_.end() ? nullptr : &*found;
}

const Catalog::Entry& Catalog::at(std::string_view name) const {
  if (const Entry* found = find(name)) return *found;
  core::check(!entries_.empty(), "unknown backend '{}'; no plugin was found at all", name);
  const auto name_of = [](const Entry& entry) { return entry.library.name; };
  core::fail("unknown backend '{}'; the installed ones are: {}", name,
             fmt::join(entries_ | ranges::views::transform(name_of), ", "));
}

}  // namespace ferrule::host
