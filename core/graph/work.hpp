// How much a node has to do, by its operator's definition and whatever a kernel makes of it.
#pragma once

#include "core/graph/graph.hpp"

namespace ferrule::core {

/// A multiply-add counts as two, and moving an element as none.
double operations_of(const Graph& graph, const Node& node);

/// What a plain kernel might take on one core, to weigh nodes of different kinds against each other.
double nominal_cycles_of(const Graph& graph, const Node& node);

}  // namespace ferrule::core
