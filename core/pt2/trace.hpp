#pragma once

#include <functional>
#include <string>

#include "core/operator.hpp"
#include "core/pt2/exported_program.hpp"

namespace ferrule::core {

/// Reads the weight with this path in the module.
using WeightReader = std::function<Tensor(const std::string& path)>;

/// Replays an exported program through the operators' rules, at the shapes of its example inputs. If any node is
/// unsupported, the error lists them all.
Graph trace(const ExportedProgram& program, const WeightReader& read_weight, const OperatorTable& custom_operators);

}  // namespace ferrule::core
