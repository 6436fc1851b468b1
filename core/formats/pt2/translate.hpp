#pragma once

#include <map>
#include <string>

#include "core/formats/pt2/exported_program.hpp"
#include "core/generic/generic_graph.hpp"

namespace ferrule::core {

/// The weights are by their paths in the module. A node that is not supported keeps the reason, so that specialize()
/// can list it together with those that only a rule refuses.
GenericGraph translate(const ExportedProgram& program, const std::map<std::string, Tensor>& weights,
                       const OperatorTable& custom_operators);

}  // namespace ferrule::core
