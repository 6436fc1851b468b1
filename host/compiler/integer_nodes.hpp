// Before a quantized model is placed, this decides which of its patterns run on integers.
#pragma once

#include <string>

#include "host/compiler/placement.hpp"

namespace ferrule::host {

/// Makes an integer node of each pattern that a preferred backend takes. Weights that the other patterns dequantize
/// become float constants.
IntegerDeclines choose_integer_nodes(core::Graph& graph, const Candidates& candidates, const Bans& bans,
                                     const core::Evaluator& evaluate);

/// Names an integer node of a stored lowering that can give wrong results, with the reason. Empty if there is none.
/// Files of the first release may hold one. `model` is the graph before placement.
std::string unsound_integer_node(const core::Graph& lowered, const core::Graph& model);

}  // namespace ferrule::host
