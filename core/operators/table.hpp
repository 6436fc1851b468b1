// The table of all built-in operators, which is made of the families' rows.
#pragma once

#include <string_view>

#include "core/graph/operator.hpp"

namespace ferrule::core {

const OperatorTable& builtin_operators();

/// Null if there is none of that name.
const Operator* find_operator(std::string_view name);
/// Looks among the built-in operators and then the custom ones, which must outlive any graph that uses them.
const Operator* find_operator(std::string_view name, const OperatorTable& custom);

}  // namespace ferrule::core
