// Which input shapes a generic graph allows, and the values that they give its symbols.
#pragma once

#include <map>
#include <vector>

#include "core/generic/generic_graph.hpp"

namespace ferrule::core {

struct FreeDim {
  size_t dim;
  SymbolRange range;
};

/// For each input.
std::vector<std::vector<FreeDim>> free_dims_of(const GenericGraph& graph);
bool has_free_dims(const GenericGraph& graph);

/// Throws, naming the input or the condition, if the graph does not allow these shapes.
Symbols bind_symbols(const GenericGraph& graph, const Shapes& shapes);

/// Adds the shapes of the inputs that are not given, by place: a size that they share with a given one follows it, and
/// the rest stay as exported.
Shapes complete_shapes(const GenericGraph& graph, const std::map<size_t, Shape>& given);

}  // namespace ferrule::core
