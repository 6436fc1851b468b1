// Python's arithmetic and logic on the numbers that `item` takes out of tensors. Each is traced as a 0-d tensor.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/operators/builder.hpp"

namespace ferrule::core {

/// The tensor's one element, in the width that Python gives it.
Traced as_number(Traced tensor);

bool is_number_operator(std::string_view target);
/// The operands are 0-d tensors or plain numbers, by the names that the export gives them.
Traced call_number_operator(Builder& builder, std::string_view target, const std::map<std::string, Argument>& operands);

}  // namespace ferrule::core
