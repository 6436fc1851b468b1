#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/data/check.hpp"
#include "core/program/model.hpp"
#include "ferrule/ferrule.hpp"
#include "host/backends/refusal.hpp"

namespace ferrule::host {

using OptionValues = std::map<std::string, std::string>;

using NamedShapes = std::map<std::string, core::Shape>;

/// The insides of ferrule::Options.
struct Options {
  std::vector<std::string> backends;
  std::vector<core::Pin> pins;
  bool is_strict = false;
  bool tunes = false;
  std::map<std::string, OptionValues> backend_options;
  std::string model_name;
  std::vector<NamedShapes> shapes;  ///< to lower ahead
  bool allows_new_shapes = true;
  bool defers_loading = false;
  bool is_for_executorch = false;
  std::optional<size_t> shape_cache_size;
  int threads = 0;
  std::function<void(LogLevel, std::string_view)> log;
  /// Sees every refusal during placement, also those that no node of the result records.
  std::function<void(std::string_view backend, std::string_view target, const Refusal& refusal)> on_refusal;

  /// The key is "backend.option".
  void set_option(std::string_view key, std::string value) {
    const size_t dot = key.find('.');
    core::check(dot != std::string::npos, "the option '{}' needs its backend's name in front, as in backend.{}", key,
                key);
    backend_options[std::string(key.substr(0, dot))][std::string(key.substr(dot + 1))] = std::move(value);
  }
};

}  // namespace ferrule::host
