#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "host/backends/backend.hpp"
#include "host/backends/options.hpp"
#include "host/backends/registry.hpp"
#include "host/backends/services.hpp"
#include "host/compiler/constant_pool.hpp"

namespace ferrule::host {

/// The backends that placement may use, in order of priority.
struct Candidates {
  std::vector<const Backend*> backends;
  size_t preferred = 0;  ///< The rest are the fallbacks behind those that the user named.
  bool is_strict = false;
  decltype(Options::on_refusal) on_refusal{};
  size_t only_pinned = 0;               ///< So many at the end get nothing but the nodes that are pinned to them.
  std::map<uint32_t, size_t> pins{};    ///< the backend for each pinned debug handle
  std::map<uint32_t, size_t> wishes{};  ///< likewise, but a node that is declined there is placed as usual
  bool goes_by_estimates = false;
  bool is_default = false;  ///< True if the user named no backend.
};

/// The backends of one program, each made when it is first needed.
class BackendSet {
 public:
  /// Throws if the options name an unknown backend or option.
  BackendSet(std::shared_ptr<const Registry> registry, Options options);

  const Registry& registry() const { return *registry_; }
  const Options& options() const { return options_; }
  void warn(std::string_view message) { services_.log(LogLevel::kWarning, message); }

  void inform(std::string_view message) { services_.log(LogLevel::kInfo, message); }
  /// One with the same options, which shares nothing with this.
  BackendSet another() const { return {registry_, options_}; }

  const Backend& get(const std::string& name);

  /// The named backends with cpu and reference behind them; with no names, the native ones by priority.
  Candidates candidates(const std::vector<std::string>& names);
  /// Only cpu and reference, as far as they are installed.
  Candidates fallbacks();

  /// Makes the graph share the constants that it has in common with earlier ones.
  void share_constants(core::Graph& graph) { constants_.share(graph); }
  /// Frees the constants, and their packed forms, that no lowering holds any more.
  void forget_unused_constants();

 private:
  const std::list<Registry::Entry>& open_all_plugins();

  std::shared_ptr<const Registry> registry_;
  Options options_;
  Services services_;
  ConstantPool constants_;
  std::map<std::string, Backend> backends_;
};

/// Spells each option as its plugin does. Throws for an unknown backend, or for two values of one option.
Options with_declared_options(Options options, const Registry& registry);

inline constexpr std::string_view kReferenceBackend = "reference";

}  // namespace ferrule::host
