#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "host/backends/backend.hpp"
#include "host/backends/options.hpp"
#include "host/backends/registry.hpp"
#include "host/backends/services.hpp"

namespace ferrule::host {

/// The backends of one program, each made when it is first needed.
class BackendSet {
 public:
  /// Throws if the options name an unknown backend or option.
  BackendSet(std::shared_ptr<const Registry> registry, Options options);

  const Registry& registry() const { return *registry_; }
  const std::shared_ptr<const Registry>& shared_registry() const { return registry_; }
  const Options& options() const { return options_; }
  void warn(std::string_view message) { services_.log(LogLevel::kWarning, message); }
  /// Unless there has been a warning on that subject.
  void warn_once(std::string subject, std::string_view message) {
    if (warned_of_.insert(std::move(subject)).second) warn(message);
  }
  void inform(std::string_view message) { services_.log(LogLevel::kInfo, message); }
  /// One with the same options, which shares nothing with this.
  BackendSet another() const { return {registry_, options_}; }

  const Backend& get(const std::string& name);
  /// For a backend that is part of the host, and in no registry. The library must outlive this.
  const Backend& add(const PluginLibrary& library) {
    return backends_.try_emplace(library.name, library, OptionValues{}, services_).first->second;
  }

  /// Opens every plugin, and warns of the failures that are new.
  const std::list<Registry::Entry>& open_all_plugins();
  /// Frees the packed forms of the constants that are gone.
  void forget_unused_packings() { services_.packed_constants().forget_unused(); }
  PackedConstants& packed_constants() { return services_.packed_constants(); }
  /// Of the backends that have been made.
  std::vector<const Device*> devices() const;

 private:
  std::shared_ptr<const Registry> registry_;
  Options options_;
  Services services_;
  std::map<std::string, Backend> backends_;
  std::set<std::string> warned_of_;
};

/// Spells each option as its plugin does. Throws for an unknown backend, or for two values of one option.
Options with_declared_options(Options options, const Registry& registry);

inline constexpr std::string_view kReferenceBackend = "reference";

}  // namespace ferrule::host
