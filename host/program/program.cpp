#include "host/program/program.hpp"

#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>
#include <utility>

#include "core/data/atomic_file.hpp"
#include "core/data/check.hpp"
#include "core/generic/input_shapes.hpp"
#include "core/generic/specialize.hpp"
#include "core/program/program_file.hpp"
#include "host/backends/names.hpp"
#include "host/compiler/folding.hpp"
#include "host/compiler/lowering.hpp"
#include "host/compiler/tuning.hpp"
#include "host/program/model_file.hpp"
#include "host/program/stored_lowerings.hpp"

namespace ferrule::host {

Program::Program(core::Model model, const std::shared_ptr<const Registry>& registry, Options options)
    : model_(std::move(model)),
      file_(mapped_file_of(model_)),
      request_{options.backends, options.pins},
      backends_(registry,
                with_stored_options(with_declared_options(std::move(options), *registry), model_, *registry)) {
  if (model_.generic) {
    core::WeightMemo& memo = *(request_.memo = &memo_.emplace());
    for (const core::GenericWeight& weight : model_.generic->weights)
      memo.add_weight(weight.path, weight.contents.buffer);
    for (const core::KnownConstant& constant : std::exchange(model_.known_constants, {})) memo.add(constant);
  }
  reading([&] {
    file_.keep(samples_of(model_));
    lower_ahead();
    // Only a loaded plan is independent of the file, which may change before the first call.
    if (!file_.is_mapped() || backends_.options().defers_loading) return;
    try {
      for (Ahead& entry : ahead_) entry.plan = load_plan(entry.lowered);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A program that cannot run here can still be explained and saved. The first runner tries again, and says why.
    }
  });
  if (memo_) memo_->forget_all_unused();
  devices_ = backends_.devices();
  set_up_cache();
}

void Program::lower_ahead() {
  const bool keeps_stored = keeps_lowerings(model_, backends_.options());
  std::vector<core::Lowering> stored = std::exchange(model_.lowerings, {});
  auto wanted = backends_.options().shapes |
                ranges::views::transform([&](const auto& named) { return shapes_from(named); }) |
                ranges::to<std::vector>;
  for (const core::Lowering& lowering : stored)
    wanted.push_back((model_.generic ? lowering.graph : model_.graph).input_shapes());
  if (stored.empty()) {
    simplify(model_.graph, backends_, request_.memo);
  } else if (request_.backends.empty()) {
    request_.backends = stored.front().named_backends;
    if (request_.pins.empty()) request_.pins = stored.front().pins;
  }
  may_lack_named_backends_ = keeps_stored;
  if (wanted.empty()) wanted.push_back(model_.graph.input_shapes());
  if (memo_) memo_->share_tables(model_.graph);

  for (const core::Shapes& shapes : wanted) {
    if (std::ranges::count(ahead_, shapes, &Ahead::shapes) > 0) continue;
    const auto found = std::ranges::find_if(
        stored, [&](const core::Lowering& lowering) { return lowering.graph.input_shapes() == shapes; });
    if (!keeps_stored || found == stored.end()) {
      ahead_.push_back({shapes, lower_at(shapes, backends_.options().tunes)});
      continue;
    }
    check_is_installed(*found, backends_);
    if (const std::string flaw = flaw_of(*found, model_, backends_); flaw.empty()) {
      ahead_.push_back({shapes, {std::make_shared<core::Lowering>(std::move(*found)), {}}, true});
    } else {
      backends_.warn(fmt::format("lowering the model again, because {}", flaw));
      ahead_.push_back({shapes, lower_at(shapes)});
    }
    stored.erase(found);
  }
}

void Program::set_up_cache() {
  if (!model_.generic) return;
  size_t weight_bytes = 0;
  for (const core::GenericWeight& weight : model_.generic->weights) {
    cache_.exempt(weight.contents.buffer);
    weight_bytes += weight.contents.buffer.size();
  }
  for (const Ahead& entry : ahead_) {
    for (const core::Value& value : entry.lowered.lowering->graph.values) {
      if (value.constant) cache_.exempt(*value.constant);
    }
  }
  // A plan grows with the number of layers, as the weights do, so this is room for a hundred shapes or more.
  constexpr size_t kSmallestDefault = size_t{4} << 20U;
  cache_.set_limit(backends_.options().shape_cache_size.value_or(
      std::min(std::max(weight_bytes / 2, kSmallestDefault), core::memory_limit() / 8)));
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
  if (model_.generic) return complete_shapes(*model_.generic, given);
  core::Shapes shapes = graph.input_shapes();
  for (const auto& [input, shape] : given) shapes[input] = shape;
  return shapes;
}

core::Graph Program::simplified_at(const core::Shapes& shapes) {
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

core::Graph Program::graph_at(const core::Shapes& shapes) {
  const std::scoped_lock lock(lowering_mutex_);
  return reading([&] { return simplified_at(shapes); });
}

void Program::forget_missing_backends() {
  if (!may_lack_named_backends_) return;
  std::erase_if(request_.backends, [&](const std::string& name) { return backends_.registry().find(name) == nullptr; });
}

PreparedLowering Program::lower_at(const core::Shapes& shapes, bool tunes) {
  forget_missing_backends();
  if (!tunes) return lower([&] { return simplified_at(shapes); }, backends_, request_);
  const core::Graph graph = simplified_at(shapes);
  Request tuned = request_;
  tuned.preference = tune(graph, model_.samples, backends_, request_);
  return lower(graph, backends_, tuned);
}

std::shared_ptr<const Plan> Program::load_plan(PreparedLowering lowered) {
  // First, so that no payload can change after its plugin has checked it.
  file_.keep(payloads_of(*lowered.lowering));
  auto plan = std::make_shared<const Plan>(load(std::move(lowered), backends_));
  if (file_.is_mapped()) file_.keep(constants_read_by(*plan));
  return plan;
}

void Program::load_ahead() {
  for (Ahead& entry : ahead_) {
    if (entry.plan) continue;
    std::shared_ptr<const Plan> plan = reading([&] {
      try {
        return load_plan(entry.lowered);
      } catch (const Incompatible& error) {
        if (!entry.is_stored || backends_.options().is_strict) throw Error(error.what());
        backends_.warn(fmt::format("lowering the model again, because {}", error.what()));
        return load_plan(lower_at(entry.shapes));
      }
    });
    const std::scoped_lock lock(ahead_mutex_);
    entry.lowered.lowering = plan->lowering;
    entry.plan = std::move(plan);
  }
}

std::shared_ptr<const core::Lowering> Program::lowering() const {
  const std::scoped_lock lock(ahead_mutex_);
  return ahead_.front().lowered.lowering;
}

std::shared_ptr<const Plan> Program::find_plan(const core::Shapes& shapes) {
  const auto found = std::ranges::find(ahead_, shapes, &Ahead::shapes);
  if (found == ahead_.end()) return cache_.find(shapes);
  const std::scoped_lock lock(ahead_mutex_);
  return found->plan;
}

std::shared_ptr<const Plan> Program::first_plan() {
  if (auto plan = find_plan(ahead_.front().shapes)) return plan;
  const std::scoped_lock lock(lowering_mutex_);
  load_ahead();
  return ahead_.front().plan;
}

std::shared_ptr<const Plan> Program::plan_for(const core::Shapes& shapes) {
  const Clock::time_point start = Clock::now();
  std::unique_lock lock(lowering_mutex_, std::defer_lock);
  std::shared_ptr<const Plan> plan = find_plan(shapes);
  if (!plan) {
    lock.lock();
    load_ahead();
    plan = find_plan(shapes);  // Another thread may have lowered it meanwhile.
  }
  if (plan) {
    hits_.add(start);
    return plan;
  }

  if (!backends_.options().allows_new_shapes) {
    if (model_.generic) bind_symbols(*model_.generic, shapes);  // Shapes that could never run get that reason.
    core::fail("the input shapes {} were not lowered ahead, and new shapes are forbidden", fmt::join(shapes, ", "));
  }
  plan = reading([&] {
    try {
      return load_plan(lower_at(shapes));
    } catch (const Incompatible& error) {
      throw Error(error.what());
    }
  });
  const bool has_dropped = cache_.add(plan);
  if (memo_) memo_->forget_unused();
  if (has_dropped) backends_.forget_unused_packings();
  misses_.add(start);
  return plan;
}

std::shared_ptr<const Plan> Program::state_plan_for(const core::Shapes& shapes) {
  const std::scoped_lock lock(lowering_mutex_);
  if (const auto found = state_plans_.find(shapes); found != state_plans_.end()) return found->second;
  const auto without_outputs = [&] {
    core::Graph graph = simplified_at(shapes);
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
  core::Model whole = model_;
  const std::scoped_lock lock(lowering_mutex_);
  if (memo_) whole.known_constants = memo_->all();
  for (const Ahead& entry : ahead_) whole.lowerings.push_back(*entry.lowered.lowering);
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

ExtractedPayload Program::extract(const core::Uses& uses, const core::Partition& partition,
                                  const core::Payload& payload) {
  const std::scoped_lock lock(lowering_mutex_);
  return core::in_context(partition.backend, [&] {
    return extract_payload(backends_.get(partition.backend), uses, partition.nodes(), payload);
  });
}

}  // namespace ferrule::host
