#include "host/program/program.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/map.hpp>
#include <range/v3/view/transform.hpp>
#include <set>
#include <utility>

#include "core/data/atomic_file.hpp"
#include "core/data/check.hpp"
#include "core/generic/flow_examples.hpp"
#include "core/generic/input_shapes.hpp"
#include "core/generic/specialize.hpp"
#include "core/program/program_file.hpp"
#include "host/backends/names.hpp"
#include "host/compiler/folding.hpp"
#include "host/compiler/lowering.hpp"
#include "host/compiler/tuning.hpp"
#include "host/executorch/delegates.hpp"
#include "host/executorch/kernels.hpp"
#include "host/executorch/write_pte.hpp"
#include "host/program/model_file.hpp"
#include "host/program/stored_lowerings.hpp"

namespace ferrule::host {
namespace {

Options complete_options(Options given, const core::Model& model, const std::shared_ptr<const Registry>& registry) {
  Options options = with_stored_options(with_declared_options(std::move(given), *registry), model, *registry);
  if (!options.is_for_executorch) return options;
  executorch::check_is_expressible(model);
  core::check(options.shapes.size() <= 1, "a .pte is written for one set of shapes, not {}", options.shapes.size());
  core::check(!options.tunes, "a .pte cannot be tuned, as it does not run here");
  if (options.backends.empty() && !model.lowerings.empty()) {
    options.backends = model.lowerings.front().named_backends;
    if (options.pins.empty()) options.pins = model.lowerings.front().pins;
  }
  return executorch::with_delegate_options(std::move(options), registry);
}

}  // namespace

Program::Program(core::Model model, const std::shared_ptr<const Registry>& registry, Options options)
    : model_(std::move(model)),
      file_(mapped_file_of(model_)),
      request_{options.backends, options.pins},
      backends_(registry, complete_options(std::move(options), model_, registry)) {
  if (!model_.warning.empty()) backends_.warn(std::exchange(model_.warning, ""));
  if (is_for_executorch()) request_.foreign_fallback = &backends_.add(executorch::kernel_library());
  request_.is_for_stage = model_.flow != nullptr;
  if (model_.generic_border() != nullptr) {
    core::WeightMemo& memo = *(request_.memo = &memo_.emplace());
    for (const core::GenericWeight* weight : model_.generic_weights())
      memo.add_weight(weight->path, weight->contents.buffer);
    for (const core::KnownConstant& constant : std::exchange(model_.known_constants, {})) memo.add(constant);
  }
  reading([&] {
    file_.keep(samples_of(model_));
    lower_ahead();
    // Only a loaded plan is independent of the file, which may change before the first call.
    if (!file_.is_mapped() || backends_.options().defers_loading || is_for_executorch()) return;
    try {
      for (Ahead& entry : ahead_) entry.plan = load_plan(entry.lowered);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A program that cannot run here can still be explained and saved. The first runner tries again, and says why.
    }
  });
  if (memo_) memo_->forget_all_unused();
  if (!is_for_executorch()) devices_ = backends_.devices();
  keep_border();
  set_up_cache();
}

std::vector<core::Variant> Program::variants_to_lower(const std::vector<core::Lowering>& stored) const {
  std::vector<core::Variant> wanted;
  const auto add = [&](const core::Shapes& shapes) {
    if (!model_.flow) return wanted.push_back({shapes});
    std::ranges::move(example_variants(*model_.flow, shapes), std::back_inserter(wanted));
  };
  for (const NamedShapes& named : backends_.options().shapes) add(shapes_from(named));
  const core::GenericGraph* generic = model_.generic_border();
  for (const core::Lowering& lowering : stored)
    wanted.push_back(generic != nullptr ? model_.variant_of(lowering) : core::Variant{model_.graph.input_shapes()});
  if (wanted.empty()) add(generic != nullptr ? generic->exported_shapes : model_.graph.input_shapes());
  if (is_for_executorch()) wanted.resize(1);
  return wanted;
}

void Program::lower_ahead() {
  const bool keeps_stored = !is_for_executorch() && keeps_lowerings(model_, backends_.options());
  std::vector<core::Lowering> stored = std::exchange(model_.lowerings, {});
  const std::vector<core::Variant> wanted = variants_to_lower(stored);
  if (!stored.empty() && request_.backends.empty()) {
    request_.backends = stored.front().named_backends;
    if (request_.pins.empty()) request_.pins = stored.front().pins;
  }
  if (stored.empty() && !model_.flow) simplify(model_.graph, backends_, request_.memo);
  may_lack_named_backends_ = keeps_stored;
  if (memo_) memo_->share_tables(model_.graph);
  const bool tunes = backends_.options().tunes && !model_.flow;
  if (tunes != backends_.options().tunes)
    backends_.warn("a model with control flow or sizes that depend on data is not tuned");

  std::map<core::Variant, core::Lowering*> stored_by_variant;
  for (core::Lowering& lowering : stored) stored_by_variant.emplace(model_.variant_of(lowering), &lowering);
  for (const core::Variant& variant : wanted) {
    if (ahead_by_variant_.contains(variant)) continue;
    const auto found = stored_by_variant.find(variant);
    if (!keeps_stored || found == stored_by_variant.end()) {
      ahead_.push_back({variant, lower_at(variant, tunes)});
    } else {
      core::Lowering& lowering = *found->second;
      check_is_installed(lowering, backends_);
      const std::string flaw = flaw_of(lowering, model_, backends_);
      if (!flaw.empty()) backends_.warn(fmt::format("lowering the model again, because {}", flaw));
      ahead_.push_back(flaw.empty() ? Ahead{variant, {std::make_shared<core::Lowering>(std::move(lowering)), {}}, true}
                                    : Ahead{variant, lower_at(variant)});
    }
    ahead_by_variant_[variant] = &ahead_.back();
  }
}

void Program::keep_border() {
  const std::vector<NamedShapes>& named = backends_.options().shapes;
  if (model_.flow) {
    border_ = named.empty() ? model_.graph : border_graph(*model_.flow, shapes_from(named.front()));
    return;
  }
  const core::Graph& first = ahead_.front().lowered.lowering->graph;
  const auto copy = [&](core::ValueId id) { return border_.add_value(first[id].name, first[id].type); };
  std::ranges::transform(first.inputs, std::back_inserter(border_.inputs), copy);
  std::ranges::transform(first.outputs, std::back_inserter(border_.outputs), copy);
  for (const auto& [input, value] : first.input_writes) border_.input_writes.push_back({input, border_.inputs[input]});
}

void Program::set_up_cache() {
  if (model_.generic_border() == nullptr) return;
  size_t weight_bytes = 0;
  std::set<std::string_view> paths;
  for (const core::GenericWeight* weight : model_.generic_weights()) {
    cache_.exempt(weight->contents.buffer);
    weight_bytes += paths.insert(weight->path).second ? weight->contents.buffer.size() : 0;
  }
  for (const Ahead& entry : ahead_) {
    for (const core::Value& value : entry.lowered.lowering->graph.values) {
      if (value.constant) cache_.exempt(*value.constant);
    }
  }
  // A plan grows with the number of layers, as the weights do, so this is room for a hundred shapes or more.
  // A flow has a plan for each count of each stage.
  const size_t smallest = size_t{model_.flow ? 128U : 4U} << 20U;
  cache_.set_limit(backends_.options().shape_cache_size.value_or(
      std::min(std::max(weight_bytes / 2, smallest), core::memory_limit() / 8)));
}

core::Shapes Program::shapes_from(const NamedShapes& named) const {
  const core::Graph& graph = model_.graph;
  const auto names = graph.inputs | ranges::views::transform([&](core::ValueId input) { return graph[input].name; }) |
                     ranges::to<std::vector>;
  std::map<size_t, core::Shape> given;
  for (const auto& [typed, shape] : named) {
    const std::string name = meant_name(typed, names);
    const auto found = std::ranges::find(names, name);
    core::check(found != names.end(), "the model has no input called {}; it has {}", name, fmt::join(names, ", "));
    core::check(given.emplace(found - names.begin(), shape).second, "the input {} has two shapes in one set", name);
  }
  if (const core::GenericGraph* generic = model_.generic_border()) return complete_shapes(*generic, given);
  core::Shapes shapes = graph.input_shapes();
  for (const auto& [input, shape] : given) shapes[input] = shape;
  return shapes;
}

core::Graph Program::simplified_at(const core::Variant& variant) {
  if (model_.flow) {
    core::Graph graph = specialize(*model_.flow, variant, "the model cannot run on these inputs");
    simplify(graph, backends_, request_.memo);
    return graph;
  }
  const core::Shapes& shapes = variant.shapes;
  const core::Shapes exported = model_.graph.input_shapes();
  if (shapes == exported) return model_.graph;
  core::check(
      model_.generic != nullptr,
      "the model was exported only for the input shapes {}, not {}; export it with dynamic_shapes to allow others",
      fmt::join(exported, ", "), fmt::join(shapes, ", "));
  core::Graph graph = specialize(*model_.generic, shapes);
  core::check(model_.has_border_of(graph), "at these input shapes the model has other inputs, outputs or state");
  simplify(graph, backends_, request_.memo);
  return graph;
}

core::Graph Program::graph_at(const core::Variant& variant) {
  const std::scoped_lock lock(lowering_mutex_);
  return reading([&] { return simplified_at(variant); });
}

void Program::forget_missing_backends() {
  if (!may_lack_named_backends_) return;
  std::erase_if(request_.backends, [&](const std::string& name) { return backends_.registry().find(name) == nullptr; });
}

PreparedLowering Program::lower_at(const core::Variant& variant, bool tunes) {
  forget_missing_backends();
  if (!tunes) return lower([&] { return simplified_at(variant); }, backends_, request_);
  const core::Graph graph = simplified_at(variant);
  Request tuned = request_;
  tuned.preference = tune(graph, model_.samples, backends_, request_);
  return lower(graph, backends_, tuned);
}

std::shared_ptr<const Plan> Program::load_plan(PreparedLowering lowered) {
  core::check(!is_for_executorch(), "the model was placed for ExecuTorch, and cannot run here");
  // First, so that no payload can change after its plugin has checked it.
  file_.keep(payloads_of(*lowered.lowering));
  auto plan = std::make_shared<const Plan>(host::load(std::move(lowered), backends_));
  if (file_.is_mapped()) file_.keep(constants_read_by(*plan));
  return plan;
}

void Program::load_ahead() {
  if (is_loaded_) return;
  for (Ahead& entry : ahead_) {
    if (entry.plan) continue;
    std::shared_ptr<const Plan> plan = reading([&] {
      try {
        return load_plan(entry.lowered);
      } catch (const Incompatible& error) {
        if (!entry.is_stored || backends_.options().is_strict) throw Error(error.what());
        backends_.warn(fmt::format("lowering the model again, because {}", error.what()));
        return load_plan(lower_at(entry.variant));
      }
    });
    const std::scoped_lock lock(ahead_mutex_);
    entry.lowered.lowering = plan->lowering;
    entry.plan = std::move(plan);
  }
  is_loaded_ = true;
}

std::shared_ptr<const core::Lowering> Program::lowering() const {
  const std::scoped_lock lock(ahead_mutex_);
  return ahead_.front().lowered.lowering;
}

std::vector<std::shared_ptr<const core::Lowering>> Program::first_lowerings() const {
  const std::scoped_lock lock(ahead_mutex_);
  std::map<uint32_t, std::shared_ptr<const core::Lowering>> by_stage;
  for (const Ahead& entry : ahead_) by_stage.emplace(entry.variant.stage, entry.lowered.lowering);
  return by_stage | ranges::views::values | ranges::to<std::vector>;
}

std::shared_ptr<const Plan> Program::find_plan(const core::Variant& variant) {
  const auto found = ahead_by_variant_.find(variant);
  if (found == ahead_by_variant_.end()) return cache_.find(variant);
  const std::scoped_lock lock(ahead_mutex_);
  return found->second->plan;
}

void Program::load() {
  if (is_loaded_) return;
  const std::scoped_lock lock(lowering_mutex_);
  load_ahead();
}

std::shared_ptr<const Plan> Program::first_plan() {
  if (auto plan = find_plan(ahead_.front().variant)) return plan;
  load();
  return ahead_.front().plan;
}

std::shared_ptr<const Plan> Program::plan_of(const core::Variant& variant) {
  const Clock::time_point start = Clock::now();
  std::unique_lock lock(lowering_mutex_, std::defer_lock);
  std::shared_ptr<const Plan> plan = find_plan(variant);
  if (!plan) {
    lock.lock();
    load_ahead();
    plan = find_plan(variant);  // Another thread may have lowered it meanwhile.
  }
  if (plan) {
    hits_.add(start);
    return plan;
  }

  if (!backends_.options().allows_new_shapes) {
    core::check(!model_.flow,
                "the call needs a shape or a count that was not lowered ahead, and new shapes are forbidden");
    if (model_.generic) bind_symbols(*model_.generic, variant.shapes);  // Shapes that could never run get that reason.
    core::fail("the input shapes {} were not lowered ahead, and new shapes are forbidden",
               fmt::join(variant.shapes, ", "));
  }
  plan = reading([&] {
    try {
      return load_plan(lower_at(variant));
    } catch (const Incompatible& error) {
      throw Error(error.what());
    }
  });
  const bool has_dropped = cache_.add(variant, plan);
  // A stage's constants are not asked for while the other stages are lowered, so only room is a reason to drop them.
  if (memo_ && (has_dropped || !model_.flow)) memo_->forget_unused();
  if (has_dropped) backends_.forget_unused_packings();
  misses_.add(start);
  return plan;
}

std::shared_ptr<const Plan> Program::state_plan_for(const core::Shapes& shapes) {
  const std::scoped_lock lock(lowering_mutex_);
  if (const auto found = state_plans_.find(shapes); found != state_plans_.end()) return found->second;
  const auto without_outputs = [&] {
    core::Graph graph = simplified_at({shapes});
    graph.outputs.clear();
    remove_dead_code(graph);
    return graph;
  };
  forget_missing_backends();
  std::shared_ptr<const Plan> plan = reading([&] { return load_plan(lower(without_outputs, backends_, request_)); });
  if (memo_) memo_->forget_unused();
  return state_plans_[shapes] = std::move(plan);
}

std::vector<std::pair<size_t, Transfer>> Program::transfers(const core::Lowering& lowering) {
  if (devices_.empty()) return {};
  const std::scoped_lock lock(lowering_mutex_);
  return reading([&] { return transfers_of(lowering, backends_); });
}

ShapeCacheInfo Program::shape_cache() const {
  const ShapeCache::Usage usage = cache_.usage();
  return {.hits = hits_.count,
          .misses = misses_.count,
          .evictions = usage.evictions,
          .hit_seconds = hits_.seconds(),
          .miss_seconds = misses_.seconds(),
          .shapes = usage.shapes,
          .bytes = usage.bytes,
          .byte_limit = usage.byte_limit};
}

core::Model Program::with_lowerings() const {
  core::check(!is_for_executorch(), "the model was placed for ExecuTorch, so it can only be saved as a .pte");
  core::Model whole = model_;
  const std::scoped_lock lock(lowering_mutex_);
  if (memo_) whole.known_constants = memo_->all();
  for (const Ahead& entry : ahead_) {
    core::Lowering& lowering = whole.lowerings.emplace_back(*entry.lowered.lowering);
    lowering.stage = entry.variant.stage;
    lowering.symbols = entry.variant.symbols;
  }
  return whole;
}

void Program::save_pte(const std::filesystem::path& path) {
  if (!is_for_executorch()) {
    Options options = backends_.options();
    options.is_for_executorch = true;
    options.tunes = false;
    options.shapes.resize(std::min<size_t>(options.shapes.size(), 1));
    // The new program takes from the first lowering what the options do not say.
    core::Model model = model_;
    model.lowerings = {*lowering()};
    return Program(std::move(model), backends_.shared_registry(), std::move(options)).save_pte(path);
  }
  const std::scoped_lock lock(lowering_mutex_);
  if (model_.generic && backends_.options().shapes.empty()) {
    backends_.warn(fmt::format("a .pte has no free dims, so it is written for the input shapes {}",
                               fmt::join(border_.input_shapes(), ", ")));
  }
  core::StagedFiles staged;
  reading([&] { executorch::write_pte(*lowering(), backends_, [&](core::Parts parts) { staged.add(path, parts); }); });
  staged.commit();
}

void Program::save(const std::filesystem::path& path) {
  if (boost::iequals(path.extension().string(), ".pte")) return save_pte(path);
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

ExtractedPayload Program::extract(const core::Uses& uses, const core::Partition& partition,
                                  const core::Payload& payload) {
  const std::scoped_lock lock(lowering_mutex_);
  return core::in_context(partition.backend, [&] {
    return extract_payload(backends_.get(partition.backend), uses, partition.nodes(), payload);
  });
}

}  // namespace ferrule::host
