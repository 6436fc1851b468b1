#pragma once

#include <filesystem>
#include <list>
#include <memory>
#include <mutex>

#include "core/data/interrupt.hpp"
#include "host/compiler/compiler.hpp"

namespace ferrule::host {

/// A model with its backends and a lowering for each set of input shapes: what a Program is. Safe to share between
/// threads. The first lowering is the one that the functions without shapes mean.
class Program {
 public:
  /// Of the lowerings that calls have asked for, so many are kept besides those that runners hold.
  static constexpr size_t kCachedShapes = 16;

  /// Lowers the model, unless it has lowerings that the options leave standing.
  Program(core::Model model, const std::shared_ptr<const Registry>& registry, Options options);

  /// Has no lowerings.
  const core::Model& model() const { return model_; }
  std::shared_ptr<const core::Lowering> lowering() const;
  /// Loads the executors of all that was lowered ahead, unless they are loaded. Lives as long as this object.
  const Plan& plan();
  /// Lowers and loads the shapes if they are new, which holds up no call for shapes that are not.
  std::shared_ptr<const Plan> plan_for(const core::Shapes& shapes);
  /// Writes what was lowered ahead.
  void save(const std::filesystem::path& path) const;
  std::vector<std::byte> serialize() const;
  /// Whatever reads weights other than by running one of this model's plans must be the body of this. Throws if they
  /// have changed on disk.
  template <class Body>
  auto reading(const Body& body) const {
    return file_.while_unchanged(body);
  }
  /// The simplified graph, before placement.
  core::Graph graph_at(const core::Shapes& shapes);
  /// New instances with the same options, which need no lock of this object's.
  BackendSet other_backends() const { return backends_.another(); }
  const Registry& registry() const { return backends_.registry(); }

  struct Extracted {
    core::Buffer bytes;
    bool
        is_self_contained;  ///< If the plugin cannot extract, this is the stored payload, which may need the constants.
  };
  Extracted extract(const Lowerer& lowerer, const core::Partition& partition, const core::Payload& payload);

 private:
  struct Variant {
    core::Shapes shapes;
    Lowered lowered;
    bool is_stored = false;  ///< whether the lowering came from a file
    bool is_ahead = true;    ///< and so never dropped
    std::shared_ptr<const Plan> plan{};
    uint64_t last_use = 0;
  };

  void lower_ahead();
  void load_ahead();
  core::Shapes shapes_from(const NamedShapes& named) const;
  core::Model with_lowerings() const;
  core::Graph trace_at(const core::Shapes& shapes);
  Lowered lower_at(const core::Shapes& shapes, bool tunes = false);
  std::shared_ptr<const Plan> loaded_plan(const core::Shapes& shapes);
  std::shared_ptr<const Plan> load_plan(Lowered lowered);
  void load(Variant& variant);
  void drop_old_variants();

  core::Model model_;
  core::Buffer file_;  ///< empty unless the model lies in a mapped file
  std::vector<std::string> named_backends_;
  bool may_lack_named_backends_ = false;  ///< They were named for a stored program, perhaps on another machine.
  std::vector<core::Pin> pins_;
  core::Shapes first_shapes_;
  BackendSet backends_;
  /// Guards the plugins' serial calls. Taken first, and for every change of the variants.
  core::InterruptibleMutex lowering_mutex_;
  mutable std::mutex variants_mutex_;  ///< never held during a call into a plugin
  std::list<Variant> variants_;
  uint64_t clock_ = 0;
};

/// A .frl needs its backends and whatever declares its operators. Any other file may need any plugin.
void open_plugins_for(const core::Buffer& file, const Registry& registry);

/// With the plugins that are open, reads a .pt2, a .frl, or a file in the format of a plugin. `name` picks one of
/// several models in a .pt2.
core::Model read_model(const core::Buffer& file, const Registry& registry, std::string_view name = {});

}  // namespace ferrule::host
