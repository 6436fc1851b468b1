// How a module is called and what it returns, as the JSON that docs/embedding.md describes.
#pragma once

#include <string>

#include "core/formats/pt2/exported_program.hpp"

namespace ferrule::core {

/// Empty if the export does not record it.
std::string signature_of(const ExportedProgram& program);

/// Takes each input as an argument, and returns the only output or a tuple of them.
std::string flat_signature_of(const Graph& graph);

}  // namespace ferrule::core
