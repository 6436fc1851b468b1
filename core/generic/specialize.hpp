#pragma once

#include "core/graph/operator.hpp"
#include "core/generic/input_shapes.hpp"

namespace ferrule::core {

/// Replays an export through the operators' rules, at the given input shapes. If any node is unsupported, the error
/// lists them all.
Graph trace(const Source& source, const Shapes& shapes, const OperatorTable& custom_operators);

}  // namespace ferrule::core
