// Between a graph and a .tosa file.
#pragma once

#include <span>

#include "format/graph.hpp"

namespace ferrule::tosa {

/// Writes only the tensors that the operations and the border use. Their names must differ.
Bytes write_file(const Graph& graph);

/// An operation's location is this, its debug handle and a closing brace.
inline constexpr std::string_view kBeforeDebugHandle = "{\"debug_handle\": ";

bool is_tosa_file(std::span<const std::byte> bytes);

/// Throws, with the operator and the rule, unless the graph is valid at level 8K. Its constants point into the bytes.
Graph read_file(std::span<const std::byte> bytes);

}  // namespace ferrule::tosa
