#pragma once

#include <atomic>
#include <filesystem>
#include <memory_resource>
#include <string>
#include <vector>

#include "ferrule/plugin.h"
#include "ferrule/reports.hpp"

namespace ferrule::host {

/// A loaded plugin, before any backend is made from it.
struct PluginLibrary {
  /// Loads the file for good. Throws the reason if it is no usable plugin.
  static PluginLibrary open(const std::filesystem::path& path);
  /// Set whenever that brings a library into the process.
  static inline std::atomic<bool> has_new_library = false;
  /// Checks what an entry point returned.
  static PluginLibrary from_abi(const FerrulePlugin* described, std::filesystem::path path);

  bool is_only_when_named() const { return (abi.flags & FERRULE_ONLY_WHEN_NAMED) != 0; }

  std::string name;
  std::string version;
  std::filesystem::path path;
  std::vector<OptionInfo> options;
  FerrulePlugin abi;
  /// Where the structs that the plugin is shown are allocated, if not as usual. The conformance kit puts memory here
  /// that faults once it is freed.
  std::pmr::memory_resource* abi_memory = nullptr;
};

bool is_plugin_name(std::string_view name);
/// Whether this process has loaded the file, and so has survived that.
bool is_loaded(const std::filesystem::path& path);

}  // namespace ferrule::host
