// Rewrites of a whole graph. Each takes linear time and keeps every node's debug handle. simplify.cpp has their order.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/graph/graph.hpp"

namespace ferrule::core {

/// Computes the outputs of a graph that has no inputs. Core has no arithmetic, so the host supplies this.
using Evaluator = std::function<std::vector<Tensor>(const Graph&)>;

/// Brings a specialised graph into the form that placement gets. It knows no backend.
void simplify(Graph& graph, const Evaluator& evaluate);

/// Removes the nodes that no result depends on, and then the unused values.
void remove_dead_code(Graph& graph);

/// Renumbers the rest. Inputs stay.
void remove_unused_values(Graph& graph);

/// Moves each batch norm into the convolution or linear layer before it. The new weights are left as nodes, for
/// fold_constants to work out.
void fold_batch_norms(Graph& graph);

/// Before placement a dequantize must stay, as a backend may want its integers.
enum class Dequantizes : uint8_t { kKept, kFolded };

/// Turns the nodes from `first_node` on that depend only on constants into constants. `needed` lists the values
/// wanted by anything but those nodes.
void fold_constants(Graph& graph, size_t first_node, std::span<const ValueId> needed, const Evaluator& evaluate,
                    Dequantizes dequantizes = Dequantizes::kKept);

/// Casts an int64 input, such as a mask, before it is reshaped and not after, for backends that have no int64. Leaves
/// dead code.
void hoist_input_casts(Graph& graph);

/// Brings quantizes and dequantizes next to the arithmetic, so that data moves as integers.
void move_quantization(Graph& graph);

/// Makes one of a view of a view, and of a permute of a permute.
void merge_views(Graph& graph);

/// Makes one of the nodes that compute the same from the same values.
void merge_repeats(Graph& graph);

/// Turns products with dequantized weights into ferrule.quantized_linear, and lets embeddings look up the integers.
void recompose_compressed_layers(Graph& graph);
/// After folding: gives those layers the scales and the bias behind them.
void complete_compressed_layers(Graph& graph);

// These find composite operators that were decomposed or written by hand. A backend that lacks one gets its parts
// again. All need merged views.
void recompose_linear_layers(Graph& graph);
void recompose_activations(Graph& graph);
void recompose_norms(Graph& graph);
void recompose_attention(Graph& graph);
/// After recompose_attention: rotary embeddings, heads that share their keys, and attention over a cache.
void recompose_decoders(Graph& graph);

/// Throws unless the graph is well formed and each node is just what its operator's rule would have made.
void validate(const Graph& graph);

}  // namespace ferrule::core
