// The compiler as a whole: from a simplified graph to a lowering with its payloads.
#pragma once

#include "host/compiler/candidates.hpp"
#include "host/runtime/plan.hpp"

namespace ferrule::host {

/// Places the graph, writes the payloads and prepares the steps. It calls no graph backend's executor. If backends fail
/// at that, the graph is placed once more, with a warning, and their nodes go to the next ones. A second failure
/// throws.
PreparedLowering lower(const core::Graph& graph, BackendSet& backends, const Request& request = {});

/// The same for a graph that is cheaper to make again than to copy. It is made again only after a failure, or for
/// islands that are not worth their transfers.
PreparedLowering lower(const std::function<core::Graph()>& make_graph, BackendSet& backends, const Request& request);

/// On cpu and reference, with no work on constants: for the graphs that are that work.
PreparedLowering lower_on_fallbacks(const core::Graph& graph, BackendSet& backends);

}  // namespace ferrule::host
