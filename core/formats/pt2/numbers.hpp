// Python's arithmetic, logic and assertions on numbers. One that follows from the inputs' shapes is on record as a size
// expression, and needs no node. One that `item` takes out of a tensor becomes a 0-d tensor.
#pragma once

#include "core/formats/pt2/translation.hpp"

namespace ferrule::core {

/// True for the nodes that make no tensor.
bool is_about_numbers(const ExportedNode& node);

/// Appends the calls, checks or conditions that such a node stands for, if any.
void translate_numbers(Translation& translation, const ExportedNode& node);

/// The argument `flag` of a node of control flow, as a bool tensor.
ValueId flag_of(Translation& translation, const ExportedNode& node);

/// Appends a 0-d output for each Python number that the model computes and returns, but for the inputs' own sizes.
void add_number_outputs(ExportedProgram& program);

}  // namespace ferrule::core
