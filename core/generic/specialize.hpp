#pragma once

#include "core/generic/generic_graph.hpp"

namespace ferrule::core {

/// Replays the calls through the operators' rules at these input shapes, which gives a pure graph of checked nodes. It
/// reads no weight. Throws if the shapes are not allowed, or with a list of all the nodes that are not supported.
Graph specialize(const GenericGraph& generic, const Shapes& shapes);

}  // namespace ferrule::core
