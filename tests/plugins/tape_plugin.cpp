// The macro HALF is "whole", "visitors" or "executor".
#include <string_view>

#include "tape.hpp"

namespace {

ferrule::plugin::Backend create_half(ferrule::plugin::Host host, const ferrule::plugin::Options& options) {
  ferrule::plugin::Backend backend = ferrule::tape::create(host, options);
  constexpr std::string_view kHalf = HALF;
  if (kHalf == "visitors") backend.load = nullptr;
  if (kHalf == "executor") {
    backend.visitors.clear();
    backend.begin_partition = nullptr;
  }
  return backend;
}

}  // namespace

FERRULE_PLUGIN("tape", "1.0", create_half, ferrule::tape::options())
