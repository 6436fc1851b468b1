// Chooses a placement by timing the candidates on this machine.
#pragma once

#include "host/compiler/candidates.hpp"

namespace ferrule::host {

/// Times the usual placement, each backend in front of the others, and a mix that gives each step to the backend that
/// ran it fastest. Each is timed as a whole model, so conversions and changes of backend count. It runs on the samples
/// if they fit, and else on zeros.
Preference tune(const core::Graph& graph, std::span<const core::Tensor> samples, BackendSet& backends,
                const Request& request);

}  // namespace ferrule::host
