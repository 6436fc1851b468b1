// A small graph backend for tests. Its payload is a list of element-wise float32 instructions.
#pragma once

#include "ferrule/plugin.hpp"

namespace ferrule::tape {

std::vector<plugin::Option> options();
plugin::Backend create(plugin::Host host, const plugin::Options& options);

}  // namespace ferrule::tape
