#include "host/compiled_model.hpp"

#include <utility>

#include "core/check.hpp"
#include "core/frl/program_file.hpp"
#include "core/pt2/import.hpp"
#include "core/pt2/zip.hpp"
#include "host/payload_file.hpp"

namespace ferrule::host {
namespace {

/// Whether the settings ask for nothing that the stored lowering was not made with.
bool keeps_lowering(const core::Model& model, const Settings& settings) {
  if (model.lowerings.empty()) return false;
  const core::Lowering& stored = model.lowerings.front();
  if (!stored.partitions.empty() && stored.graph.nodes.front().op->name == kPayloadFile) {
    const std::string& backend = stored.partitions.front().backend;
    core::check(settings.backends.empty() || std::ranges::count(settings.backends, backend) > 0,
                "this file is in the format of the {} backend, and no other can run it", backend);
    return true;
  }
  if (!settings.backends.empty() || !settings.pins.empty()) return false;
  for (const core::Partition& partition : stored.partitions) {
    if (!settings.options.contains(partition.backend)) continue;
    for (const auto& [key, value] : settings.options.at(partition.backend)) {
      if (partition.options.contains(key) && partition.options.at(key) != value) return false;
    }
  }
  return true;
}

/// Adds the stored compile-time options that the user did not set and the installed plugins still have.
Settings with_stored_options(Settings settings, const core::Model& model, const Catalog& catalog) {
  for (const core::Lowering& lowering : model.lowerings) {
    for (const core::Partition& partition : lowering.partitions) {
      const Catalog::Entry* entry = catalog.find(partition.backend);
      if (entry == nullptr) continue;
      for (const OptionInfo& option : entry->library.options) {
        const auto stored = partition.options.find(option.key);
        if (stored != partition.options.end() && option.is_compile_time)
          settings.options[partition.backend].insert(*stored);
      }
    }
  }
  return settings;
}

}  // namespace

core::Model read_model(const std::filesystem::path& path, const Catalog& catalog) {
  const core::Buffer file = core::Buffer::map(path);
  if (is_program_file(file)) return read_program(file, catalog.custom_operators());
  std::optional<core::Model> foreign = core::Zip::is_zip(file) ? std::nullopt : read_payload_file(file, catalog);
  return foreign ? std::move(*foreign) : import_pt2(file, catalog.custom_operators());
}

CompiledModel::CompiledModel(core::Model model, const std::shared_ptr<const Catalog>& catalog, Settings settings)
    : model_(std::move(model)),
      is_stored_(keeps_lowering(model_, settings)),
      backends_(catalog, with_stored_options(std::move(settings), model_, *catalog)) {
  std::vector<core::Lowering> stored = std::exchange(model_.lowerings, {});
  if (is_stored_) {
    for (const core::Partition& partition : stored.front().partitions) {
      core::check(
          catalog->find(partition.backend) != nullptr,
          "the program was compiled for the backend {}, which is not installed; add its plugin, or use --backends to "
          "place the model anew",
          partition.backend);
    }
    lowered_.lowering = std::make_shared<core::Lowering>(std::move(stored.front()));
    return;
  }
  if (stored.empty()) simplify(model_.graph, backends_);
  const Settings& given = backends_.settings();
  const bool repeats_wishes = given.backends.empty() && !stored.empty();
  lowered_ = lower(model_.graph, backends_, repeats_wishes ? stored.front().named_backends : given.backends,
                   repeats_wishes && given.pins.empty() ? stored.front().pins : given.pins);
}

std::shared_ptr<const core::Lowering> CompiledModel::lowering() const {
  const std::scoped_lock lock(mutex_);
  return lowered_.lowering;
}

const Plan& CompiledModel::plan() {
  const std::scoped_lock lock(mutex_);
  if (plan_) return *plan_;
  try {
    return plan_.emplace(load(lowered_, backends_));
  } catch (const Incompatible& error) {
    if (!is_stored_ || backends_.settings().is_strict) throw Error(error.what());
    backends_.warn(fmt::format("lowering the model again, because {}", error.what()));
  }
  std::vector<std::string> named = lowered_.lowering->named_backends;
  std::erase_if(named, [&](const std::string& name) { return backends_.catalog().find(name) == nullptr; });
  lowered_ = lower(model_.graph, backends_, named, std::vector(lowered_.lowering->pins));
  is_stored_ = false;
  return plan_.emplace(load(lowered_, backends_));
}

void CompiledModel::save(const std::filesystem::path& path) const {
  core::Model whole = model_;
  whole.lowerings.push_back(*lowering());
  write_program(path, whole);
}

core::Buffer CompiledModel::extract(const Lowerer& lowerer, const core::Partition& partition,
                                    const core::Payload& payload) {
  const std::scoped_lock lock(mutex_);
  return core::in_context(partition.backend, [&] {
    return lowerer.extract_payload(backends_.get(partition.backend), partition.nodes(), payload);
  });
}

}  // namespace ferrule::host
