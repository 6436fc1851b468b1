// Runs a TOSA graph on the CPU, as a list of steps from kernels/.
#pragma once

#include "ferrule/plugin.hpp"
#include "format/graph.hpp"

namespace ferrule::tosa {

/// The graph must be valid, and its constants must outlive the executable.
plugin::Executable make_executable(plugin::Host host, const Graph& graph);

}  // namespace ferrule::tosa
