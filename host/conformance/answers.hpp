#pragma once

#include <span>
#include <string_view>

#include "host/inspect/oracle.hpp"

namespace ferrule::conformance {

bool are_identical(std::span<const core::Tensor> left, std::span<const core::Tensor> right);

/// Throws a Fault of this kind for the first element that is too far off. `unwritten` is what outputs held before.
void check_answers(const host::Oracle& oracle, std::span<const core::Tensor> actual, const char* kind,
                   std::string_view when, std::byte unwritten);

}  // namespace ferrule::conformance
