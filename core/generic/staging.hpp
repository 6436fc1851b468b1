#pragma once

#include <optional>

#include "core/generic/flow.hpp"

namespace ferrule::core {

/// Takes the nodes of control.hpp out of the graph. Returns nothing if the graph can then be specialised as a whole,
/// and otherwise the flow that is to replace it.
std::optional<Flow> split_into_stages(GenericGraph& graph);

}  // namespace ferrule::core
