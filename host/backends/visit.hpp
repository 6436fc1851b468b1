// Offers one node to one backend. Placement and lowering both come through here, so they cannot disagree.
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "core/graph/uses.hpp"
#include "core/program/model.hpp"
#include "host/backends/backend.hpp"
#include "host/backends/refusal.hpp"

namespace ferrule::host {

struct Offer {
  const core::Uses& uses;
  size_t node;
  std::function<bool(size_t node)> may_claim;
  void* builder = nullptr;  ///< With neither of these, it is a dry run.
  FerruleExecutable* executable = nullptr;
};

/// A visitor's word that an output may lie in an input's buffer.
struct Reuse {
  core::ValueId output;
  core::ValueId input;
  bool is_view = false;  ///< see FerruleVisit.declare_view
};

/// What a visitor takes: the offered node, and any chain behind it.
struct Claim {
  /// The value must be an input, or an output of the last node.
  const DimOrder& order_of(core::ValueId value) const;

  std::vector<size_t> nodes;
  core::ValueIds inputs;  ///< as FerruleCall will hold them
  std::vector<std::pair<core::ValueId, DimOrder>> orders;
  std::vector<Reuse> reuses;
  core::ValueIds on_host;        ///< the operands that a device's step has in host memory
  std::optional<double> cycles;  ///< its estimate
};

using Verdict = std::variant<Claim, Refusal>;

Verdict visit(const Backend& backend, const Offer& offer);

/// Visits a step of a lowering in earnest, with a builder or an executable to fill. Throws unless the visitor claims
/// just what it did when the step was placed.
Claim revisit(const Backend& backend, const core::Uses& uses, core::NodeRange step, void* builder,
              FerruleExecutable* executable);

}  // namespace ferrule::host
