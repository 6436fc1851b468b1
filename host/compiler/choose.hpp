// Decides which backend gets each node, and in which dim orders.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/program/model.hpp"
#include "core/passes/passes.hpp"
#include "host/backends/backend_set.hpp"
#include "host/backends/visit.hpp"

namespace ferrule::host {

/// Why a backend is no longer offered the nodes with a debug handle.
using Bans = std::map<std::pair<const Backend*, uint32_t>, std::string>;

struct Step {
  size_t backend;  ///< among the candidates
  Claim claim;
};

struct Placement {
  core::Graph graph;                                 ///< Its nodes are a pool: only those of the steps count.
  std::vector<Step> steps;                           ///< in an order of execution
  std::vector<std::vector<core::Decline>> declines;  ///< for each node of the pool
};

/// `evaluate` folds the constant parts of decompositions, and may be empty. Throws, with every reason, if any node is
/// left over.
Placement place(const core::Graph& graph, const Candidates& candidates, const Bans& bans,
                const core::Evaluator& evaluate);

}  // namespace ferrule::host
