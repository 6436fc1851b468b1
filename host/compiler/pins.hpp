#pragma once

#include <string>

#include "core/graph/graph.hpp"
#include "host/compiler/candidates.hpp"

namespace ferrule::host {

/// Pins the nodes that come from the module or the operator. Throws if there are none, as that is likely a typo.
void add_pin(Candidates& candidates, const core::Graph& graph, const std::string& subject, const Backend& backend,
             bool is_stage);

}  // namespace ferrule::host
