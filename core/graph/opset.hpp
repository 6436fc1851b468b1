// The operator set is all that a plugin may be shown: operators, dtypes and quantization schemes. Each says in which
// set it first appeared, so that a plugin built for an earlier one never meets it.
#pragma once

#include "core/graph/graph.hpp"

namespace ferrule::core {

/// The earliest set that has the node's operator, and the dtype and quantization of each of its tensors.
uint32_t opset_of(const Graph& graph, const Node& node);

}  // namespace ferrule::core
