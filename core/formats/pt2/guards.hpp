// The conditions on sizes under which an export is valid, such as the test of a Python branch that it took.
#pragma once

#include "core/formats/pt2/exported_program.hpp"

namespace ferrule::core {

/// Throws unless the guards hold at these input shapes. If one cannot be evaluated, only `exported` is allowed.
void check_guards(const ExportedProgram& program, const Shapes& shapes, const Shapes& exported);

}  // namespace ferrule::core
