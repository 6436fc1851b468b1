#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ferrule::conformance {

/// The symbols that a loadable library defines for others, less those that every linker adds. Nothing, unless it is
/// 64-bit ELF with a table of sections.
std::optional<std::vector<std::string>> exported_symbols(const std::filesystem::path& library);

}  // namespace ferrule::conformance
