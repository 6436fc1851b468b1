// An export, from which a graph can be traced at any shapes that it allows.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/formats/pt2/exported_program.hpp"

namespace ferrule::core {

struct Source {
  ExportedProgram program;
  std::map<std::string, Tensor> weights;  ///< by path in the module
  Buffer json{};                          ///< what `program` is parsed from
};

struct FreeDim {
  size_t dim;
  SymbolRange range;
};

std::vector<FreeDim> free_dims_of(const ExportedProgram& program, const std::string& input);

Shapes example_shapes(const ExportedProgram& program);

/// The value of each symbol at these input shapes. Throws, naming the input, if the export does not allow them.
Symbols bind_symbols(const ExportedProgram& program, const Shapes& shapes);

/// Adds the shapes of the other inputs: a size that they share with a named one follows it, and the rest stay as
/// exported.
Shapes complete_shapes(const ExportedProgram& program, const std::map<std::string, Shape>& named);

}  // namespace ferrule::core
