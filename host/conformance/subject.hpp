// The plugin under test, and the checks that one case puts it through.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "host/backends/device.hpp"
#include "host/backends/options.hpp"
#include "host/backends/registry.hpp"
#include "host/conformance/case_maker.hpp"

namespace ferrule::conformance {

struct Trial {
  std::set<std::string> covers;  ///< the groups of the nodes that the plugin took; empty if it declined the case
  std::string reason;            ///< the first that it gave for declining
  bool wrote_program = false;    ///< whether there are payloads for `reload` to check
};

class Subject {
 public:
  /// Told what is about to be tried, so that a crash can be put down to it.
  using Announce = std::function<void(const char* stage)>;

  /// The plugin is a path or a name. Throws a Fault if it does not load.
  Subject(const std::string& plugin, const std::vector<std::filesystem::path>& folders, host::Options options,
          Announce announce);

  const PluginInfo& info() const { return info_; }
  const core::OperatorTable& custom_operators() const { return registry_->custom_operators(); }

  /// The checks that need no case. Each entry of `notes` says what cannot be checked.
  struct Findings {
    std::vector<std::pair<std::string, std::string>> faults;  ///< kind and message
    std::vector<std::string> notes;
  };
  Findings inspect() const;

  // These two throw a Fault. `run` leaves the program file that `reload` checks in another process.
  Trial run(const Case& test, const std::filesystem::path& program) const;
  void reload(const Case& test, const std::filesystem::path& program) const;

 private:
  Trial try_out(const Case& test, const std::filesystem::path& program) const;

  const host::Device* device_ = nullptr;
  std::shared_ptr<host::Registry> registry_ = std::make_shared<host::Registry>();  ///< the plugin and reference
  std::shared_ptr<host::Registry> oracle_ = std::make_shared<host::Registry>();    ///< reference alone
  host::Options options_;
  Announce announce_;
  PluginInfo info_;
};

}  // namespace ferrule::conformance
