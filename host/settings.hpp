#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/ferrule.hpp"

namespace ferrule::host {

using OptionValues = std::map<std::string, std::string>;

/// What Options holds.
struct Settings {
  std::vector<std::string> backends;
  bool is_strict = false;
  std::map<std::string, OptionValues> options;  ///< by backend
  int threads = 0;
  std::function<void(LogLevel, std::string_view)> log;
};

}  // namespace ferrule::host
