#include "host/backends/backend_set.hpp"

#include <algorithm>
#include <utility>

#include "core/data/check.hpp"
#include "host/backends/names.hpp"

namespace ferrule::host {

Options with_declared_options(Options options, const Registry& registry) {
  for (const auto& [backend, values] : std::exchange(options.backend_options, {})) {
    const PluginLibrary& library = registry.at(plain_name(backend)).library;
    OptionValues& declared = options.backend_options[library.name];
    std::vector<std::string> keys;
    keys.reserve(library.options.size());
    for (const OptionInfo& option : library.options) keys.push_back(option.key);
    for (const auto& [typed, value] : values) {
      const auto& [key, earlier] = *declared.emplace(meant_name(typed, keys), value).first;
      core::check(earlier == value, "the option {}.{} is given as both '{}' and '{}'", library.name, key, earlier,
                  value);
    }
  }
  return options;
}

BackendSet::BackendSet(std::shared_ptr<const Registry> registry, Options options)
    : registry_(std::move(registry)),
      options_(with_declared_options(std::move(options), *registry_)),
      services_(options_) {
  for (const std::string& name : options_.backends) get(name);
  for (const core::Pin& pin : options_.pins) get(pin.backend);
  for (const auto& [name, values] : options_.backend_options) get(name);
}

const Backend& BackendSet::get(const std::string& name) {
  if (const auto made = backends_.find(name); made != backends_.end()) return made->second;
  const auto given = options_.backend_options.find(name);
  const OptionValues values = given == options_.backend_options.end() ? OptionValues{} : given->second;
  return backends_.try_emplace(name, registry_->at(name).library, values, services_).first->second;
}

std::vector<const Device*> BackendSet::devices() const {
  std::vector<const Device*> found;
  for (const auto& [name, backend] : backends_) {
    if (backend.device() != nullptr) found.push_back(backend.device());
  }
  return found;
}

/// A stored program opens the plugins that it does not use only now, after its failures have been reported.
const std::list<Registry::Entry>& BackendSet::open_all_plugins() {
  const size_t reported = registry_->failures().size();
  const std::list<Registry::Entry>& entries = registry_->open_all();
  const std::vector<PluginFailure> failures = registry_->failures();
  for (const auto& [path, reason, is_shadowed] : std::span(failures).subspan(reported)) {
    if (!is_shadowed) warn(fmt::format("skipped {}: {}", path.string(), reason));
  }
  return entries;
}

}  // namespace ferrule::host
