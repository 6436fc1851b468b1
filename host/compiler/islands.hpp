// An island is a connected group of steps on one device. Reaching it costs transfers, which its work must pay for.
#pragma once

#include "host/compiler/placement.hpp"

namespace ferrule::host {

/// Bans the nodes of each island that costs more to reach than it saves. It spares what the user insisted on: pinned
/// nodes, a strict placement, and a named backend that takes the whole model.
Bans ban_costly_islands(const LaidOutChoices& choices, const Candidates& candidates);

}  // namespace ferrule::host
