// Names as people type them: in any letter case, and with spaces around.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::host {

/// Trimmed and in lower case, as every backend's name is.
std::string plain_name(std::string_view typed);

/// The backends in one entry of a list, such as "XNNPACK, cpu".
std::vector<std::string> backend_names(const std::string& typed);

/// The known name that is equal to the typed one, or else the one with the same plain name. If there is none, the typed
/// one, for the caller to refuse. Throws if it could be several.
std::string meant_name(const std::string& typed, std::span<const std::string> known);

}  // namespace ferrule::host
