// Turns placed nodes into payloads and prepared steps, and payloads into executables.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/program/model.hpp"
#include "host/backends/abi_graph.hpp"
#include "host/backends/executable.hpp"
#include "host/compiler/choose.hpp"

namespace ferrule::host {

/// One call of an executor: a step, or a whole partition of a graph backend.
struct Task {
  const Backend* backend;
  core::NodeRange nodes;
  core::ValueIds inputs;
  core::ValueIds outputs;
  std::vector<Reuse> reuses;
  std::shared_ptr<const Executable> executable;
  core::ValueIds constants{};  ///< those that the executable may still read
};

/// The plugin cannot use what was stored, although nothing is damaged.
struct Incompatible : Error {
  using Error::Error;
};

/// Partitions the steps, and puts the graph's nodes in the order in which they will run.
core::Lowering arrange(Placement placement, const Candidates& candidates);

/// Makes the calls into plugins for one lowering, which must outlive it. Each function throws the plugin's reason.
class Lowerer {
 public:
  explicit Lowerer(const core::Graph& graph) : graph_(graph), users_(graph) {}

  Border border_of(core::NodeRange nodes) const;

  Task prepare_step(const Backend& backend, core::NodeRange step) const;
  core::Payload write_payload(const Backend& backend, const core::Partition& partition) const;
  Task load_payload(const Backend& backend, core::NodeRange nodes, const core::Payload& payload) const;
  core::Buffer extract_payload(const Backend& backend, core::NodeRange nodes, const core::Payload& payload) const;

 private:
  Claim revisit(const Backend& backend, core::NodeRange step, void* builder, FerruleExecutable* executable) const;
  core::ValueIds unreleased_constants(const Backend& backend, core::NodeRange nodes) const;

  const core::Graph& graph_;
  Users users_;
};

}  // namespace ferrule::host
