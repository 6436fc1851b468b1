// The conditions on sizes under which an export is valid, such as the test of a Python branch that it took.
#pragma once

#include "core/formats/pt2/translation.hpp"

namespace ferrule::core {

/// Makes a condition of each guard. The graph must have its inputs and their exported shapes. A guard that cannot be
/// evaluated allows only those.
void translate_guards(Translation& translation);

}  // namespace ferrule::core
