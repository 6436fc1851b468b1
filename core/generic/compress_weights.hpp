#pragma once

#include "core/generic/generic_graph.hpp"

namespace ferrule::core {

/// PyTorch keeps a 4-bit weight in a byte, and a table of zero points even if all are 0. Packs the former two to a byte
/// and drops the latter. A node at the start of the graph gives each back, so no result changes.
void compress_weights(GenericGraph& graph);

}  // namespace ferrule::core
