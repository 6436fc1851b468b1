// What can be said of a flow without running it. Where a size depends on data, a small one stands in for it.
#pragma once

#include <vector>

#include "core/generic/flow.hpp"

namespace ferrule::core {

/// Gives each symbol that has no value a small one within its bounds.
Symbols with_examples(const GenericGraph& graph, Symbols symbols);

/// A variant of each stage, for these shapes of the border. Throws if a stage is refused whatever the data. One that
/// only does not fit the examples, such as a split whose sizes must add up, is left out.
std::vector<Variant> example_variants(const Flow& flow, const Shapes& shapes);

/// A graph without nodes that has the flow's inputs, outputs and state at these shapes of the border.
Graph border_graph(const Flow& flow, const Shapes& shapes);

/// For each output, the dims that depend on data.
std::vector<std::vector<size_t>> dims_from_data(const Flow& flow);

}  // namespace ferrule::core
