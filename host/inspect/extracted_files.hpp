// The names of the files that `extract` writes, by which it also knows those of an earlier model.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "host/backends/registry.hpp"

namespace ferrule::host {

inline constexpr std::string_view kManifestFile = "manifest.json";

std::string payload_file_name(size_t index, std::string_view backend);
std::string constant_file_name(size_t id);
std::string state_file_name(size_t index);

/// The files that the folder's manifest lists, other than the new ones. Throws for a file that is named like them but
/// is not listed: it must not stay among the new ones, and it may be the user's own.
std::vector<std::filesystem::path> earlier_extracted_files(const std::filesystem::path& folder,
                                                           const std::set<std::string>& new_names,
                                                           const Registry& registry);

}  // namespace ferrule::host
