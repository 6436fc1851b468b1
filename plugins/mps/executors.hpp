// The two ways to run a payload.
#pragma once

#include <memory>

#include "graph.hpp"

namespace ferrule::mps {

/// On the CPU. Each node is computed in float32 or better, and its result is rounded to the type of its tensor.
plugin::Executable run_portably(plugin::Host host, const std::shared_ptr<const LoadedGraph>& loaded);

/// On the GPU. Defined only on Apple's systems.
plugin::Executable run_natively(const LoadedGraph& loaded);

}  // namespace ferrule::mps
