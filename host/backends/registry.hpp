#pragma once

#include <deque>
#include <list>
#include <mutex>
#include <string_view>
#include <vector>

#include "core/graph/operator.hpp"
#include "host/backends/plugin_files.hpp"
#include "host/backends/plugin_library.hpp"

namespace ferrule::host {

/// The plugins in some files, each opened when it is first needed. The first that loads wins its name. Safe to share
/// between threads, and what it hands out lives as long as it does.
class Registry {
 public:
  struct Entry {
    PluginLibrary library;
    PluginInfo defaults;  ///< empty for a plugin that is made only when named
  };

  explicit Registry(PluginFiles files = {});

  const PluginFiles& files() const { return files_; }

  /// Before the registry is shared. Throws if no backend can be made from it.
  void add(PluginLibrary library);

  /// Opens every file, and returns the plugins in the order of the search.
  const std::list<Entry>& open_all() const;
  /// Opens the files called libferrule_<name>.so, and the others only if none of those has that name.
  const Entry* find(std::string_view name) const;
  /// Likewise, but throws for an unknown name, and says why its file failed or lists what there is.
  const Entry& at(std::string_view name) const;

  /// Every plugin with its default options, and every failure. Only this makes the backends that wait to be named.
  struct Listing {
    std::vector<PluginInfo> plugins;
    std::vector<PluginFailure> failures;
  };
  Listing list() const;

  /// These two know only the files that have been opened.
  std::vector<PluginFailure> failures() const;
  const core::OperatorTable& custom_operators() const;

 private:
  /// Guarded by the mutex.
  struct Opened {
    void open(const std::vector<std::filesystem::path>& paths, const PluginFiles& files);
    void add(PluginLibrary library);
    const Entry* find(std::string_view name) const;

    std::vector<std::filesystem::path> waiting;
    std::list<Entry> entries;
    std::vector<PluginFailure> failures;
    std::deque<core::OperatorTable> operator_tables;  ///< The last has all. Earlier ones may still be in use.
    bool is_complete = false;
  };

  PluginFiles files_;
  mutable std::mutex mutex_;
  mutable Opened opened_;
};

}  // namespace ferrule::host
