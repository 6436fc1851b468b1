#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "ferrule/plugin.h"
#include "host/backends/options.hpp"
#include "host/backends/plugin_library.hpp"
#include "host/backends/services.hpp"

namespace ferrule::host {

/// One instance of a plugin's backend. The library and the services must outlive it.
class Backend {
 public:
  /// Throws for an unknown option, or if the plugin fails.
  Backend(const PluginLibrary& library, const OptionValues& options, Services& services);
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() = default;

  const std::string& name() const { return info_.name; }
  const PluginInfo& info() const { return info_; }
  const FerruleBackend& abi() const { return instance_.abi; }
  /// The operator set that the plugin was built for.
  uint32_t opset() const { return opset_; }
  std::pmr::memory_resource* abi_memory() const { return abi_memory_; }
  /// With their defaults filled in.
  const OptionValues& compile_time_options() const { return compile_time_options_; }

  struct Visitor {
    const FerruleOperator* original;  ///< what the plugin expects to be handed back
    FerruleOperator row;
  };
  /// By target. A row that only declares a custom operator has no `visit`.
  const std::map<std::string, Visitor, std::less<>>& visitors() const { return visitors_; }

  /// Whether it takes the operator in any dtype.
  bool declares(std::string_view target) const;

  /// Null if it works in host memory.
  const Device* device() const { return device_; }
  const std::optional<FerruleGraphCompiler>& compiler() const { return compiler_; }
  const std::optional<FerruleGraphExecutor>& executor() const { return executor_; }
  const std::optional<FerruleDelegate>& delegate() const { return delegate_; }

  /// The data of the constants that the plugin has released, and will not read again, since this was last called.
  std::set<const void*> take_released() const;

 private:
  struct Instance {
    Instance() = default;
    Instance(const Instance&) = delete;
    Instance& operator=(const Instance&) = delete;
    ~Instance();

    FerruleBackend abi{};
  };

  void read_capabilities();

  Services* services_;
  uint32_t opset_;
  uint32_t abi_minor_;
  std::pmr::memory_resource* abi_memory_;
  Instance instance_;
  PluginInfo info_;
  const Device* device_ = nullptr;
  OptionValues compile_time_options_;
  std::map<std::string, Visitor, std::less<>> visitors_;
  std::optional<FerruleGraphCompiler> compiler_;
  std::optional<FerruleGraphExecutor> executor_;
  std::optional<FerruleDelegate> delegate_;
};

/// Throws for a key that the plugin does not declare.
const OptionInfo& find_option(const PluginLibrary& library, const std::string& key);

}  // namespace ferrule::host
