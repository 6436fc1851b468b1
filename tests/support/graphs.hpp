// Builds graphs by hand and runs them on the real plugins.
#pragma once

#include <memory>
#include <random>
#include <string>
#include <vector>

#include "core/operators/builder.hpp"
#include "ferrule/plugin.hpp"
#include "host/program/open.hpp"
#include "host/program/program.hpp"

namespace ferrule::test {

class TestGraph {
 public:
  TestGraph() { model_.graph.origins.add({"node", "", "module"}); }

  core::Builder& builder() { return builder_; }
  core::Graph& graph() { return model_.graph; }

  /// Both hold random numbers from -1 to 1. The input's are its sample.
  core::Traced input(core::Shape shape, DType dtype = DType::kFloat32);
  core::Traced constant(core::Shape shape);
  /// A constant of random whole numbers from `low` to `high`.
  core::Traced integers(core::Shape shape, DType dtype, int64_t low, int64_t high);

  core::Model returning(const core::ValueIds& outputs);

 private:
  core::Tensor random(const core::TensorType& type);

  core::Model model_;
  core::Builder builder_{model_.graph, 0, "node"};
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
};

/// Quantizes to the dtype's whole range, and dequantizes again.
core::Traced through_integers(core::Traced x, double scale, int64_t zero_point, DType stored);

/// The shipped plugins, the simulated devices, the tape backend as tape_a and tape_b, and any more that are given.
std::shared_ptr<const host::Registry> registry(const std::vector<const FerrulePlugin*>& more = {});

/// The ABI form of the plugin that a lambda without captures returns.
template <class Describe>
const FerrulePlugin* plugin_of(Describe /*describe*/) {
  return plugin::detail::PublishedPlugin<Describe>::abi();
}

host::Options on(std::vector<std::string> backends);

/// Every output for the model's samples, end to end.
std::vector<float> run(host::Program& model);
std::vector<float> run_on_reference(const core::Model& model);

/// What a .frl of the first release would hold, if that had placed the model as this one does.
core::Model as_first_release(const host::Program& model);

/// For each node in order: "clamp", or for a lowering "clamp@cpu".
std::vector<std::string> operators_of(const core::Graph& graph);
std::vector<std::string> placement_of(const host::Program& model);

}  // namespace ferrule::test
