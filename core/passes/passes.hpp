// Rewrites of a whole graph. Each takes linear time and keeps every node's debug handle.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/graph.hpp"

namespace ferrule::core {

/// Removes the nodes that no result depends on, and then the unused values.
void remove_dead_code(Graph& graph);

/// Renumbers the rest. Inputs stay.
void remove_unused_values(Graph& graph);

/// Moves each batch norm into the convolution or linear layer before it. The new weights are left as nodes, for
/// fold_constants to work out.
void fold_batch_norms(Graph& graph);

/// Computes the outputs of a graph that has no inputs. Core has no arithmetic, so the host supplies this.
using Evaluator = std::function<std::vector<Tensor>(const Graph&)>;

/// Turns the nodes from `first_node` on that depend only on constants into constants. `needed` lists the values
/// wanted by anything but those nodes. Never folds a dequantize, whose integers a backend may want.
void fold_constants(Graph& graph, size_t first_node, std::span<const ValueId> needed, const Evaluator& evaluate);

/// All of the above.
void simplify(Graph& graph, const Evaluator& evaluate);

/// Throws unless the graph is well formed and each node is just what its operator's rule would have made.
void verify(const Graph& graph);

}  // namespace ferrule::core
