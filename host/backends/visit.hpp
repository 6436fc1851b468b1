// Offers one node to one backend. Placement and lowering both come through here, so they cannot disagree.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/graph.hpp"
#include "host/backends/backend.hpp"
#include "host/backends/users.hpp"

namespace ferrule::host {

struct Offer {
  const core::Graph& graph;
  const Users& users;
  size_t node;
  std::function<bool(size_t node)> may_claim;
  void* builder = nullptr;  ///< With neither of these, it is a dry run.
  FerruleExecutable* executable = nullptr;
};

struct Reuse {
  core::ValueId output;
  core::ValueId input;
  bool is_view = false;  ///< see FerruleVisit.declare_view
};

/// What the visitor answered.
struct Claim {
  std::string refusal;  ///< empty if it took the node
  std::vector<size_t> nodes;
  core::ValueIds inputs;                     ///< as FerruleCall will hold them
  std::map<core::ValueId, DimOrder> orders;  ///< of every input, and of the last node's outputs
  std::vector<Reuse> reuses;
  std::optional<double> cycles;  ///< its estimate
};

/// Starts a refusal that comes from a failure or a broken rule, not from a decline.
inline constexpr const char* kVisitorFault = "its visitor failed: ";

Claim refuse(std::string reason);
Claim visit(const Backend& backend, const Offer& offer);

}  // namespace ferrule::host
