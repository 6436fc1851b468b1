#include "host/inspect/extracted_files.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/data/check.hpp"

namespace ferrule::host {
namespace {

namespace fs = std::filesystem;

/// Empty if the folder has no manifest, or another program's.
std::set<std::string> files_in_manifest(const fs::path& folder) {
  std::set<std::string> names;
  if (!fs::is_regular_file(folder / kManifestFile)) return names;
  const auto manifest =
      nlohmann::json::parse(std::ifstream(folder / kManifestFile), nullptr, /*allow_exceptions=*/false);
  for (const char* key : {"partitions", "constants", "states"}) {
    if (!manifest.contains(key)) continue;
    for (const nlohmann::json& item : manifest[key]) {
      if (item.contains("file") && item["file"].is_string()) names.insert(item["file"].get<std::string>());
    }
  }
  return names;
}

bool is_graph_backend(std::string_view name, const Registry& registry) {
  const Registry::Entry* entry = registry.find(name);
  return entry != nullptr && entry->defaults.is_graph_backend;
}

}  // namespace

std::string payload_file_name(size_t index, std::string_view backend) { return fmt::format("{}.{}", index, backend); }
std::string constant_file_name(size_t id) { return fmt::format("constant_{}.npy", id); }
std::string state_file_name(size_t index) { return fmt::format("state_{}.npy", index); }

std::vector<fs::path> earlier_extracted_files(const fs::path& folder, const std::set<std::string>& new_names,
                                              const Registry& registry) {
  const std::set<std::string> listed = files_in_manifest(folder);
  std::vector<fs::path> earlier;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (new_names.contains(name) || !entry.is_regular_file()) continue;
    size_t number = 0;
    const size_t first_digit = std::min(name.find_first_of("0123456789"), name.size());
    std::from_chars(name.data() + first_digit, name.data() + name.size(), number);
    const std::string extension = name.substr(name.find('.') + 1);
    const bool is_array = name == constant_file_name(number) || name == state_file_name(number);
    if (!is_array && name != payload_file_name(number, extension)) continue;
    if (listed.contains(name)) {
      earlier.push_back(entry.path());
      continue;
    }
    core::check(!is_array && !is_graph_backend(extension, registry),
                "{} would pass for a file of this model, but no manifest there lists it as an earlier one's; move it, "
                "or name another folder",
                entry.path().string());
  }
  return earlier;
}

}  // namespace ferrule::host
