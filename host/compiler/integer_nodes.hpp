// The first stage of placing a quantized model: deciding which patterns run on integers.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "host/compiler/choose.hpp"

namespace ferrule::host {

/// Why backends declined integer nodes, by debug handle.
using IntegerDeclines = std::map<uint32_t, std::vector<core::Decline>>;

/// Makes an integer node of each pattern that a preferred backend takes, unless its debug handle is in
/// `kept_in_floats`. Weights that the other patterns dequantize become float constants.
IntegerDeclines choose_integer_nodes(core::Graph& graph, const Candidates& candidates, const Bans& bans,
                                     const std::set<uint32_t>& kept_in_floats, const core::Evaluator& evaluate);

/// Names an integer node of a stored lowering that can give wrong results, with the reason. Empty if there is none.
/// Files of the first release may hold one. `model` is the graph before placement.
std::string unsound_integer_node(const core::Graph& lowered, const core::Graph& model);

}  // namespace ferrule::host
