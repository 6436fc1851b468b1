#pragma once

#include <span>
#include <string_view>

#include "core/generic/generic_graph.hpp"

namespace ferrule::core {

/// Replays the calls through the operators' rules at these input shapes, which gives a pure graph of checked nodes. It
/// reads no weight. Throws if the shapes are not allowed, or with a list of all the nodes that are not supported.
Graph specialize(const GenericGraph& generic, const Shapes& shapes);

/// The same for a stage of a flow, with a type for each input. `headline` stands before the list of refused nodes.
Graph specialize(const GenericGraph& generic, std::span<const TensorType> inputs, Symbols symbols,
                 std::string_view headline);

}  // namespace ferrule::core
