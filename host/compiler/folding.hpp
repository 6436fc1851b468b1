// The host has no arithmetic of its own, so it folds constants by running them as a small model on cpu and reference.
#pragma once

#include "core/passes/weight_memo.hpp"
#include "host/backends/backend_set.hpp"

namespace ferrule::host {

/// Empty if there is no reference backend, which alone is sure to take every node. The memo may be null.
core::Evaluator evaluator_for(BackendSet& backends, core::WeightMemo* memo);

/// Runs the passes with that evaluator. Without one, it only removes dead code.
void simplify(core::Graph& graph, BackendSet& backends, core::WeightMemo* memo = nullptr);

}  // namespace ferrule::host
