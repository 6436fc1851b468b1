#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include "host/compiler.hpp"

namespace ferrule::host {

/// A model with its backends and its lowering: what a Program is. Safe to share between threads.
class CompiledModel {
 public:
  /// Lowers the model, unless it has a lowering that the settings leave standing.
  CompiledModel(core::Model model, const std::shared_ptr<const Catalog>& catalog, Settings settings);

  /// Has no lowerings.
  const core::Model& model() const { return model_; }
  std::shared_ptr<const core::Lowering> lowering() const;

  /// Loads the executors at the first call. Lives as long as this object.
  const Plan& plan();

  void save(const std::filesystem::path& path) const;
  /// The self-contained form of a partition's payload.
  core::Buffer extract(const Lowerer& lowerer, const core::Partition& partition, const core::Payload& payload);

 private:
  core::Model model_;
  bool is_stored_;  ///< whether the lowering came from a file
  BackendSet backends_;
  mutable std::mutex mutex_;  ///< guards what follows, and the plugins' serial calls
  Lowered lowered_;
  std::optional<Plan> plan_;
};

/// Reads a .pt2, a .frl, or a file in the format of a plugin.
core::Model read_model(const std::filesystem::path& path, const Catalog& catalog);

}  // namespace ferrule::host
