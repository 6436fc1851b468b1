#include "host/backends/registry.hpp"

#include <algorithm>
#include <range/v3/view/transform.hpp>
#include <utility>

#include "core/data/check.hpp"
#include "host/backends/custom_operators.hpp"
#include "host/backends/plugin_trial.hpp"

namespace ferrule::host {
namespace {

std::string usual_file_name(std::string_view plugin) { return fmt::format("libferrule_{}.so", plugin); }

std::vector<PluginFailure> try_out(std::vector<std::filesystem::path> paths, const PluginFiles& files) {
  std::erase_if(paths, [&](const std::filesystem::path& path) {
    std::error_code ignored;
    return !files.untried.contains(path) || !std::filesystem::is_regular_file(path, ignored) || is_loaded(path);
  });
  try {
    return find_harmful(paths, kTrialTime);
  } catch (const Error&) {
    return {};  // A process that can start no other must still get its plugins.
  }
}

}  // namespace

void Registry::Opened::open(const std::vector<std::filesystem::path>& paths, const PluginFiles& files) {
  const std::vector<PluginFailure> harmful = try_out(paths, files);
  for (const std::filesystem::path& path : paths) {
    if (const auto harm = std::ranges::find(harmful, path, &PluginFailure::path); harm != harmful.end()) {
      failures.push_back(*harm);
      continue;
    }
    try {
      add(PluginLibrary::open(path));
    } catch (const Error& error) {
      failures.push_back({path, error.what()});
    }
  }
}

void Registry::Opened::add(PluginLibrary library) {
  if (const Entry* earlier = find(library.name)) {
    failures.push_back({library.path, fmt::format("shadowed by {}", earlier->library.path.string()), true});
    return;
  }
  if (library.is_only_when_named()) {
    entries.push_back({std::move(library), {}});
    return;
  }
  const auto defaults = std::make_shared<const DefaultBackend>(library);
  // Built-in operators are looked up first, and of two declarations the first stays.
  if (core::OperatorTable declared = custom_operators_of(defaults); !declared.empty())
    operator_tables.emplace_back(operator_tables.back()).merge(declared);
  entries.push_back({std::move(library), defaults->backend.info()});
}

const Registry::Entry* Registry::Opened::find(std::string_view name) const {
  const auto found = std::ranges::find_if(entries, [&](const Entry& entry) { return entry.library.name == name; });
  return found == entries.end() ? nullptr : &*found;
}

Registry::Registry(PluginFiles files) : files_(std::move(files)) {
  opened_.waiting = files_.paths;
  opened_.failures = files_.failures;
  opened_.operator_tables.emplace_back().emplace(kPayloadFile, payload_file_operator());
}

void Registry::add(PluginLibrary library) { opened_.add(std::move(library)); }

const std::list<Registry::Entry>& Registry::open_all() const {
  const std::scoped_lock lock(mutex_);
  if (opened_.is_complete) return opened_.entries;
  opened_.open(opened_.waiting, files_);
  opened_.waiting.clear();
  opened_.is_complete = true;
  const auto place_of = [&](const Entry& entry) { return std::ranges::find(files_.paths, entry.library.path); };
  opened_.entries.sort([&](const Entry& left, const Entry& right) { return place_of(left) < place_of(right); });
  return opened_.entries;
}

const Registry::Entry* Registry::find(std::string_view name) const {
  {
    const std::scoped_lock lock(mutex_);
    for (auto path = opened_.waiting.begin(); opened_.find(name) == nullptr && path != opened_.waiting.end();) {
      if (path->filename() != usual_file_name(name)) {
        ++path;
        continue;
      }
      opened_.open({*path}, files_);
      path = opened_.waiting.erase(path);
    }
    if (const Entry* found = opened_.find(name)) return found;
  }
  open_all();
  return opened_.find(name);
}

const Registry::Entry& Registry::at(std::string_view name) const {
  if (const Entry* found = find(name)) return *found;
  for (const auto& [path, reason, is_shadowed] : failures()) {
    core::check(is_shadowed || path.filename() != usual_file_name(name), "the backend {} cannot be used: {}: {}", name,
                path.string(), reason);
  }
  core::check(!open_all().empty(), "unknown backend '{}'; no plugin was found at all", name);
  const auto name_of = [](const Entry& entry) { return entry.library.name; };
  core::fail("unknown backend '{}'; the installed ones are: {}", name,
             fmt::join(open_all() | ranges::views::transform(name_of), ", "));
}

Registry::Listing Registry::list() const {
  const std::list<Entry>& entries = open_all();
  Listing listing{{}, failures()};
  for (const auto& [library, defaults] : entries) {
    try {
      listing.plugins.push_back(library.is_only_when_named() ? DefaultBackend(library).backend.info() : defaults);
    } catch (const Error& error) {
      listing.failures.push_back({library.path, error.what()});
    }
  }
  return listing;
}

std::vector<PluginFailure> Registry::failures() const {
  const std::scoped_lock lock(mutex_);
  return opened_.failures;
}

const core::OperatorTable& Registry::custom_operators() const {
  const std::scoped_lock lock(mutex_);
  return opened_.operator_tables.back();
}

}  // namespace ferrule::host
