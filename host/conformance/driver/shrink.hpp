#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace ferrule::conformance {

using ChoiceList = std::vector<int64_t>;

/// Tries a list. If the case still fails the same way, returns the choices that it really used.
using Attempt = std::function<std::optional<ChoiceList>(const ChoiceList&)>;

/// Looks for a shorter list, or one of lower numbers, until none is found or `may_go_on` says no.
void shrink(ChoiceList failing, const Attempt& attempt, const std::function<bool()>& may_go_on);

}  // namespace ferrule::conformance
