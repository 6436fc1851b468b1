#include "host/program/open.hpp"

#include <algorithm>
#include <utility>

#include "core/archives/zip.hpp"
#include "core/data/check.hpp"
#include "core/formats/pt2/import.hpp"
#include "core/formats/pte/import.hpp"
#include "core/operators/table.hpp"
#include "core/program/program_file.hpp"
#include "host/program/payload_file.hpp"

namespace ferrule::host {

void open_plugins_for(const core::Buffer& file, const Registry& registry) {
  const bool has_all = file.while_unchanged([&] {
    if (!is_program_file(file)) return false;
    const auto [backends, operators] = needs_of_program(file);
    for (const std::string_view backend : backends) registry.find(backend);
    return std::ranges::all_of(
        operators, [&](std::string_view name) { return find_operator(name, registry.custom_operators()) != nullptr; });
  });
  if (!has_all) registry.open_all();
}

core::Model read_model(const core::Buffer& file, const Registry& registry, std::string_view name,
                       const std::filesystem::path& path) {
  return file.while_unchanged([&] {
    if (core::is_pte(file)) return import_pte(file, path, name);
    if (!core::Zip::is_zip(file)) {
      std::optional<core::Model> model =
          is_program_file(file) ? read_program(file, registry.custom_operators(), core::migrate_stored_export)
                                : read_payload_file(file, registry);
      core::check(!model || name.empty(), "only a .pt2 or a .pte has models to choose from");
      if (model) return std::move(*model);
    }
    return import_pt2(file, registry.custom_operators(), name);
  });
}

}  // namespace ferrule::host
