#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "core/data/interrupt.hpp"
#include "host/backends/payloads.hpp"
#include "host/compiler/candidates.hpp"
#include "host/program/shape_cache.hpp"

namespace ferrule::host {

/// The insides of ferrule::Program: a model with its backends, and a lowering for each set of input shapes. Safe to
/// share between threads. The first lowering is the one that the functions without shapes mean. A flow has a lowering
/// for each variant of each stage instead, and is not for those functions.
class Program {
 public:
  using Clock = std::chrono::steady_clock;

  /// Lowers the model, unless it has lowerings that the options leave standing.
  Program(core::Model model, const std::shared_ptr<const Registry>& registry, Options options);

  /// Has no lowerings.
  const core::Model& model() const { return model_; }
  std::shared_ptr<const core::Lowering> lowering() const;
  /// The first one, or of a flow the first of each stage.
  std::vector<std::shared_ptr<const core::Lowering>> first_lowerings() const;
  /// A graph with the inputs and outputs at the first shapes. It lives as long as this object.
  const core::Graph& border() const { return border_; }
  /// Loads the executors of all that was lowered ahead, unless they are loaded.
  void load();
  /// The same, and then gives the first.
  std::shared_ptr<const Plan> first_plan();
  /// The same, which lives as long as this object.
  const Plan& plan() { return *first_plan(); }
  /// Lowers and loads the shapes if they are new, which holds up no call for shapes that are not. Counts a hit or a
  /// miss.
  std::shared_ptr<const Plan> plan_of(const core::Variant& variant);
  std::shared_ptr<const Plan> plan_for(const core::Shapes& shapes) { return plan_of({shapes}); }
  /// A plan that only brings the state up to date, and has no outputs. It is never dropped.
  std::shared_ptr<const Plan> state_plan_for(const core::Shapes& shapes);
  bool allows_new_shapes() const { return model_.generic && backends_.options().allows_new_shapes; }
  /// For a runner that had the plan at hand, and began to look for it at `start`.
  void count_hit(Clock::time_point start) { hits_.add(start); }
  ShapeCacheInfo shape_cache() const;

  /// Those of the backends that were made for the first lowerings.
  const std::vector<const Device*>& devices() const { return devices_; }
  /// For one of its lowerings: see transfers_of.
  std::vector<std::pair<size_t, Transfer>> transfers(const core::Lowering& lowering);

  /// Writes what was lowered ahead. For a path that ends in .pte, it places the first shapes anew if need be.
  void save(const std::filesystem::path& path);
  std::vector<std::byte> serialize() const;
  ExtractedPayload extract(const core::Uses& uses, const core::Partition& partition, const core::Payload& payload);

  /// Whatever reads weights other than by running one of this model's plans must be the body of this. Throws if they
  /// have changed on disk.
  template <class Body>
  auto reading(const Body& body) const {
    return file_.while_unchanged(body);
  }
  /// The simplified graph, before placement.
  core::Graph graph_at(const core::Variant& variant);
  /// New instances with the same options, which need no lock of this object's.
  BackendSet other_backends() const { return backends_.another(); }
  const Registry& registry() const { return backends_.registry(); }

 private:
  /// A set of shapes that was lowered when the program was made. It is never dropped.
  struct Ahead {
    core::Variant variant;
    PreparedLowering lowered;
    bool is_stored = false;  ///< True if the lowering came from a file.
    std::shared_ptr<const Plan> plan{};
  };

  struct Tally {
    void add(Clock::time_point start) {
      count.fetch_add(1, std::memory_order_relaxed);
      ticks.fetch_add((Clock::now() - start).count(), std::memory_order_relaxed);
    }
    double seconds() const { return std::chrono::duration<double>(Clock::duration(ticks)).count(); }

    std::atomic<uint64_t> count = 0;
    std::atomic<Clock::rep> ticks = 0;
  };

  std::vector<core::Variant> variants_to_lower(const std::vector<core::Lowering>& stored) const;
  bool is_for_executorch() const { return backends_.options().is_for_executorch; }
  void save_pte(const std::filesystem::path& path);
  void lower_ahead();
  void keep_border();
  void set_up_cache();
  core::Shapes shapes_from(const NamedShapes& named) const;
  core::Model with_lowerings() const;
  std::shared_ptr<const Plan> find_plan(const core::Variant& variant);

  // These need the lowering mutex, or the constructor.
  core::Graph simplified_at(const core::Variant& variant);
  PreparedLowering lower_at(const core::Variant& variant, bool tunes = false);
  void forget_missing_backends();
  std::shared_ptr<const Plan> load_plan(PreparedLowering lowered);
  void load_ahead();

  core::Model model_;
  core::Buffer file_;                     ///< empty unless the model lies in a mapped file
  std::optional<core::WeightMemo> memo_;  ///< only if the model has free dims or is a flow
  Request request_;
  bool may_lack_named_backends_ = false;  ///< They were named for a stored program, perhaps on another machine.
  BackendSet backends_;
  std::vector<const Device*> devices_;
  /// Guards the plugins' serial calls and the memo. Taken before any other.
  mutable core::InterruptibleMutex lowering_mutex_;
  mutable std::mutex ahead_mutex_;  ///< Guards the lowerings and plans below. Never held during a call into a plugin.
  std::list<Ahead> ahead_;
  std::map<core::Variant, Ahead*> ahead_by_variant_;
  std::atomic<bool> is_loaded_ = false;  ///< True once all of those have plans.
  core::Graph border_;
  std::map<core::Shapes, std::shared_ptr<const Plan>> state_plans_;  ///< under the lowering mutex
  ShapeCache cache_;
  Tally hits_;
  Tally misses_;
};

}  // namespace ferrule::host
