// Finds dequantize, operator, quantize, and offers the three as one node on the integers.
#pragma once

#include <functional>
#include <string>

#include "core/operators/builder.hpp"
#include "core/passes/passes.hpp"

namespace ferrule::core {

/// Says whether a backend takes the node with this index. An objection says why the node could give a wrong result on
/// any backend. Such a node is never formed, and is shown only so that the reason can be reported.
using IntegerNodeTaker = std::function<bool(size_t node, const std::string& objection)>;

/// Replaces each quantized pattern by an integer node, or else by a lookup in a table, if that node is taken. The
/// values must be labelled. With an empty `evaluate` it makes no tables. Leaves dead code.
void form_integer_nodes(Graph& graph, const IntegerNodeTaker& is_taken, const Evaluator& evaluate);

/// The way back: appends dequantize, operator, quantize for an integer node whose inputs are in the builder's graph.
Traced call_in_floats(Builder& builder, Node node, const Value& result);

}  // namespace ferrule::core
