#pragma once

#include "core/generic/generic_graph.hpp"

namespace ferrule::core {

inline constexpr std::string_view kRoundRows = "ferrule.round_rows.default";

/// torchao quantizes a layer's input in three calls, which specialise into a dozen nodes. Makes them one, which a
/// backend can take together with the layer.
void join_quantizers(GenericGraph& graph);

}  // namespace ferrule::core
