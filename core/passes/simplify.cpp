// The pipeline of passes, from top to bottom.
#include "core/passes/passes.hpp"

namespace ferrule::core {

void simplify(Graph& graph, const Evaluator& evaluate) {
  const auto fold = [&] {
    fold_constants(graph, 0, graph.results(), evaluate);
    remove_dead_code(graph);
  };
  hoist_input_casts(graph);
  recompose_compressed_layers(graph);
  move_quantization(graph);
  merge_views(graph);
  // Before folding, which would make a second copy of each weight to transpose it.
  recompose_linear_layers(graph);
  fold();
  // These look for constants of certain values, which exist only now.
  complete_compressed_layers(graph);
  recompose_activations(graph);
  recompose_norms(graph);
  recompose_attention(graph);
  merge_views(graph);
  recompose_decoders(graph);
  // By now a computed weight is a constant too, so a norm can move into it.
  fold_batch_norms(graph);
  fold();
}

}  // namespace ferrule::core
