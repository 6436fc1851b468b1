#pragma once

#include <string>
#include <string_view>

#include "core/graph/graph.hpp"

namespace ferrule::core {

/// The innermost frame of a Python stack trace that is not PyTorch's own, or else the innermost. The file loses its
/// folders, so that a program holds no paths of the machine that exported it.
SourceLine line_of_model(std::string_view stack_trace);

}  // namespace ferrule::core
