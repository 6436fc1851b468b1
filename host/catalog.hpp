#pragma once

#include <deque>
#include <filesystem>
#include <string_view>
#include <vector>

#include "core/operator.hpp"
#include "ferrule/ferrule.hpp"
#include "host/plugin_library.hpp"

namespace ferrule::host {

/// The plugins that were found, and the files that were not usable.
class Catalog {
 public:
  struct Entry {
    PluginLibrary library;
    PluginInfo defaults;
  };

  Catalog();

  /// The first plugin that loads wins its name.
  static Catalog discover(const std::vector<std::filesystem::path>& named_folders, Registry::Search search);

  /// Throws if no backend can be made from it.
  void add(PluginLibrary library);

  const std::deque<Entry>& entries() const { return entries_; }
  const std::vector<PluginFailure>& failures() const { return failures_; }
  const core::OperatorTable& custom_operators() const { return custom_operators_; }

  const Entry* find(std::string_view name) const;
  /// Throws, and lists what there is, for an unknown name.
  const Entry& at(std::string_view name) const;

 private:
  void scan(const std::filesystem::path& folder, bool must_exist);

  std::deque<Entry> entries_;
  std::vector<PluginFailure> failures_;
  core::OperatorTable custom_operators_;
};

/// Those of FERRULE_PLUGIN_PATH, then the user's data folder.
std::vector<std::filesystem::path> environment_folders();

/// The folder of the library or program that holds this code.
std::filesystem::path library_folder();

}  // namespace ferrule::host
