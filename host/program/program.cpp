#include "host/program/program.hpp"

#include <utility>

#include "core/data/atomic_file.hpp"
#include "core/data/check.hpp"
#include "core/formats/pt2/import.hpp"
#include "core/formats/zip.hpp"
#include "core/generic/specialize.hpp"
#include "core/program/program_file.hpp"
#include "host/backends/names.hpp"
#include "host/compiler/tuning.hpp"
#include "host/program/model_file.hpp"
#include "host/program/payload_file.hpp"
#include "host/program/stored_lowerings.hpp"

namespace ferrule::host {
namespace {

/// Whether the options ask for nothing that the stored lowering was not made with.
bool keeps_lowering(const core::Model& model, const Options& options) {
  if (model.lowerings.empty()) return false;
  const core::Lowering& stored = model.lowerings.front();
  if (!stored.partitions.empty() && stored.graph.nodes.front().op->name == kPayloadFile) {
    const std::string& backend = stored.partitions.front().backend;
    core::check(options.backends.empty() || std::ranges::count(options.backends, backend) > 0,
                "this file is in the format of the {} backend, and no other can run it", backend);
    return true;
  }
  if (!options.backends.empty() || !options.pins.empty() || options.tunes) return false;
  for (const core::Partition& partition : stored.partitions) {
    if (!options.backend_options.contains(partition.backend)) continue;
    for (const auto& [key, value] : options.backend_options.at(partition.backend)) {
      if (partition.options.contains(key) && partition.options.at(key) != value) return false;
    }
  }
  return true;
}

/// Adds the stored compile-time options that the user did not set and the installed plugins still have.
Options with_stored_options(Options options, const core::Model& model, const Registry& registry) {
  for (const core::Lowering& lowering : model.lowerings) {
    for (const core::Partition& partition : lowering.partitions) {
      const Registry::Entry* entry = registry.find(partition.backend);
      if (entry == nullptr) continue;
      for (const OptionInfo& option : entry->library.options) {
        const auto stored = partition.options.find(option.key);
        if (stored != partition.options.end() && option.is_compile_time)
          options.backend_options[partition.backend].insert(*stored);
      }
    }
  }
  return options;
}

void check_is_installed(const core::Lowering& lowering, const Registry& registry) {
  for (const core::Partition& partition : lowering.partitions) {
    core::check(
        registry.find(partition.backend) != nullptr,
        "the program was compiled for the backend {}, which is not installed; add its plugin, or use --backends to "
        "place the model anew",
        partition.backend);
  }
}

}  // namespace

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

core::Model read_model(const core::Buffer& file, const Registry& registry, std::string_view name) {
  return file.while_unchanged([&] {
    if (!core::Zip::is_zip(file)) {
      std::optional<core::Model> model =
          is_program_file(file) ? read_program(file, registry.custom_operators()) : read_payload_file(file, registry);
      core::check(!model || name.empty(), "only a .pt2 has models to choose from");
      if (model) return std::move(*model);
    }
    return import_pt2(file, registry.custom_operators(), name);
  });
}

Program::Program(core::Model model, const std::shared_ptr<const Registry>& registry, Options options)
    : model_(std::move(model)),
      file_(mapped_file_of(model_)),
      named_backends_(options.backends),
      pins_(options.pins),
      backends_(registry,
                with_stored_options(with_declared_options(std::move(options), *registry), model_, *registry)) {
  reading([&] {
    file_.keep(descriptions_of(model_));
    lower_ahead();
    if (file_.is_mapped() && !backends_.options().defers_loading) load_ahead();
  });
}

void Program::lower_ahead() {
  const bool keeps_stored = keeps_lowering(model_, backends_.options());
  std::vector<core::Lowering> stored = std::exchange(model_.lowerings, {});
  std::vector<core::Shapes> ahead;
  for (const NamedShapes& named : backends_.options().shapes) ahead.push_back(shapes_from(named));
  for (const core::Lowering& lowering : stored)
    ahead.push_back((model_.source ? lowering.graph : model_.graph).input_shapes());
  if (stored.empty()) {
    simplify(model_.graph, backends_);
  } else if (named_backends_.empty()) {
    named_backends_ = stored.front().named_backends;
    if (pins_.empty()) pins_ = stored.front().pins;
  }
  may_lack_named_backends_ = keeps_stored;
  if (ahead.empty()) ahead.push_back(model_.graph.input_shapes());
  backends_.share_constants(model_.graph);

  first_shapes_ = ahead.front();
  for (const core::Shapes& shapes : ahead) {
    if (std::ranges::find(variants_, shapes, &Variant::shapes) != variants_.end()) continue;
    const auto found = std::ranges::find_if(
        stored, [&](const core::Lowering& lowering) { return lowering.graph.input_shapes() == shapes; });
    if (!keeps_stored || found == stored.end()) {
      variants_.push_back({shapes, lower_at(shapes, backends_.options().tunes)});
      continue;
    }
    check_is_installed(*found, backends_.registry());
    if (const std::string flaw = flaw_of(*found, model_, backends_); flaw.empty()) {
      variants_.push_back({shapes, {std::make_shared<core::Lowering>(std::move(*found)), {}}, true});
    } else {
      backends_.warn(fmt::format("lowering the model again, because {}", flaw));
      variants_.push_back({shapes, lower_at(shapes)});
    }
    stored.erase(found);
  }
}

/// Only a loaded plan is independent of the file, which may change before the first call.
void Program::load_ahead() {
  try {
    for (Variant& variant : variants_) variant.plan = load_plan(variant.lowered);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // A program that cannot run here can still be explained and saved. The first runner tries again, and says why.
  }
}

core::Shapes Program::shapes_from(const NamedShapes& named) const {
  const core::Graph& graph = model_.graph;
  std::vector<std::string> names;
  names.reserve(graph.inputs.size());
  for (const core::ValueId input : graph.inputs) names.push_back(graph[input].name);
  core::Shapes shapes = graph.input_shapes();
  NamedShapes meant;
  for (const auto& [typed, shape] : named) {
    const std::string name = meant_name(typed, names);
    core::check(meant.emplace(name, shape).second, "the input {} has two shapes in one set", name);
    const auto found = std::ranges::find(names, name);
    core::check(found != names.end(), "the model has no input called {}; it has {}", name, fmt::join(names, ", "));
    shapes[found - names.begin()] = shape;
  }
  return model_.source ? complete_shapes(model_.source->program, meant) : shapes;
}

core::Graph Program::trace_at(const core::Shapes& shapes) {
  const core::Shapes exported = model_.graph.input_shapes();
  core::check(
      model_.source != nullptr,
      "the model was exported only for the input shapes {}, not {}; export it with dynamic_shapes to allow others",
      fmt::join(exported, ", "), fmt::join(shapes, ", "));
  core::Graph graph = trace(*model_.source, shapes, backends_.registry().custom_operators());
  simplify(graph, backends_);
  return graph;
}

core::Graph Program::graph_at(const core::Shapes& shapes) {
  const std::scoped_lock lock(lowering_mutex_);
  return shapes == model_.graph.input_shapes() ? model_.graph : reading([&] { return trace_at(shapes); });
}

Lowered Program::lower_at(const core::Shapes& shapes, bool tunes) {
  if (may_lack_named_backends_)
    std::erase_if(named_backends_, [&](const std::string& name) { return backends_.registry().find(name) == nullptr; });
  const auto lower_graph = [&](const core::Graph& graph) {
    return lower(graph, backends_, named_backends_, pins_,
                 tunes ? tune(graph, model_.samples, backends_, named_backends_, pins_) : Preference{});
  };
  return shapes == model_.graph.input_shapes() ? lower_graph(model_.graph) : lower_graph(trace_at(shapes));
}

std::shared_ptr<const core::Lowering> Program::lowering() const {
  const std::scoped_lock lock(variants_mutex_);
  return variants_.front().lowered.lowering;
}

const Plan& Program::plan() { return *plan_for(first_shapes_); }

std::shared_ptr<const Plan> Program::loaded_plan(const core::Shapes& shapes) {
  const std::scoped_lock lock(variants_mutex_);
  const auto found = std::ranges::find(variants_, shapes, &Variant::shapes);
  if (found == variants_.end()) return {};
  found->last_use = ++clock_;
  return found->plan;
}

std::shared_ptr<const Plan> Program::plan_for(const core::Shapes& shapes) {
  if (auto plan = loaded_plan(shapes)) return plan;
  const std::scoped_lock lowering(lowering_mutex_);
  for (Variant& variant : variants_) {
    if (!variant.plan) load(variant);
  }
  if (auto plan = loaded_plan(shapes)) return plan;

  if (model_.source) bind_symbols(model_.source->program, shapes);
  core::check(backends_.options().allows_new_shapes,
              "the input shapes {} were not lowered ahead, and new shapes are forbidden", fmt::join(shapes, ", "));
  Variant variant{.shapes = shapes, .lowered = {}, .is_ahead = false};
  reading([&] {
    drop_old_variants();
    variant.lowered = lower_at(shapes);
    load(variant);
  });
  const std::scoped_lock lock(variants_mutex_);
  variant.last_use = ++clock_;
  return variants_.emplace_back(std::move(variant)).plan;
}

std::shared_ptr<const Plan> Program::load_plan(Lowered lowered) {
  // First, so that no payload can change after its plugin has checked it.
  file_.keep(payloads_of(*lowered.lowering));
  auto plan = std::make_shared<const Plan>(host::load(std::move(lowered), backends_));
  file_.keep(constants_read_by(*plan));
  return plan;
}

void Program::load(Variant& variant) {
  std::shared_ptr<const Plan> plan = reading([&] {
    try {
      return load_plan(variant.lowered);
    } catch (const Incompatible& error) {
      if (!variant.is_stored || backends_.options().is_strict) throw Error(error.what());
      backends_.warn(fmt::format("lowering the model again, because {}", error.what()));
      return load_plan(lower_at(variant.shapes));
    }
  });
  const std::scoped_lock lock(variants_mutex_);
  variant.lowered.lowering = plan->lowering;
  variant.plan = std::move(plan);
}

/// Never one that a runner holds: its executables would be destroyed on that thread, outside the lock.
void Program::drop_old_variants() {
  const auto is_spare = [](const Variant& variant) { return !variant.is_ahead && variant.plan.use_count() == 1; };
  std::list<Variant> dropped;
  {
    const std::scoped_lock lock(variants_mutex_);
    while (std::cmp_greater_equal(std::ranges::count_if(variants_, is_spare), kCachedShapes)) {
      const auto age = [&](const Variant& variant) { return is_spare(variant) ? variant.last_use : UINT64_MAX; };
      dropped.splice(dropped.end(), variants_, std::ranges::min_element(variants_, {}, age));
    }
  }
  dropped.clear();
  backends_.forget_unused_constants();
}

core::Model Program::with_lowerings() const {
  core::Model whole = model_;
  const std::scoped_lock lock(variants_mutex_);
  for (const Variant& variant : variants_) {
    if (variant.is_ahead) whole.lowerings.push_back(*variant.lowered.lowering);
  }
  return whole;
}

void Program::save(const std::filesystem::path& path) const {
  core::StagedFiles staged;
  reading([&] { write_program(with_lowerings(), [&](core::Parts parts) { staged.add(path, parts); }); });
  staged.commit();
}

std::vector<std::byte> Program::serialize() const {
  std::vector<std::byte> bytes;
  const auto gather = [&](core::Parts parts) {
    size_t size = 0;
    for (const std::span<const std::byte> part : parts) size += part.size();
    bytes.reserve(size);
    for (const std::span<const std::byte> part : parts) bytes.insert(bytes.end(), part.begin(), part.end());
  };
  reading([&] { write_program(with_lowerings(), gather); });
  return bytes;
}

Program::Extracted Program::extract(const Lowerer& lowerer, const core::Partition& partition,
                                    const core::Payload& payload) {
  const std::scoped_lock lock(lowering_mutex_);
  return core::in_context(partition.backend, [&] {
    const Backend& backend = backends_.get(partition.backend);
    const std::optional<FerruleGraphCompiler>& compiler = backend.compiler();
    return Extracted{lowerer.extract_payload(backend, partition.nodes(), payload),
                     compiler && compiler->extract != nullptr};
  });
}

}  // namespace ferrule::host
