// Placement decides which backend runs each node, in three stages:
//
//   choose           offers each node to the backends in order, whole and then in parts
//   assign_layouts   converts each value that a step wants in another dim order
//   partition        groups the steps by backend, and puts the nodes in the order in which they will run
#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/passes/passes.hpp"
#include "core/program/model.hpp"
#include "host/backends/visit.hpp"
#include "host/compiler/candidates.hpp"
#include "host/compiler/nan_rules.hpp"

namespace ferrule::host {

/// A node, or a chain of them, that one visit of a backend took.
struct Step {
  size_t backend;  ///< among the candidates
  Claim claim;
};

/// Each value lies in the order that its producer gives it in, which may not be the one that its readers want.
struct Choices {
  core::Graph graph;        ///< Its nodes are a pool, with those that were decomposed: only the steps' count.
  std::vector<Step> steps;  ///< in an order of execution
  std::vector<std::vector<core::Decline>> declines;  ///< for each node of the pool
};

/// Every step reads its inputs in the orders that it asked for, and the results are in C order.
struct LaidOutChoices : Choices {};

/// Why a backend is no longer offered the nodes with a debug handle.
using Bans = std::map<std::pair<const Backend*, uint32_t>, Refusal>;

/// Why backends declined the integer nodes of patterns that stayed in floats, by debug handle.
using IntegerDeclines = std::map<uint32_t, std::vector<core::Decline>>;

/// The way by which every stage puts a node before a candidate. It holds back what that backend must not get.
class Gate {
 public:
  /// The graph is the one before placement. The other two must outlive the gate.
  Gate(const core::Graph& graph, const Candidates& candidates, const Bans& bans)
      : candidates_(candidates), bans_(bans), nan_rules_(graph) {}

  const Candidates& candidates() const { return candidates_; }

  /// A dry run of the visitor.
  Verdict ask(size_t backend, const core::Uses& uses, size_t node,
              const std::function<bool(size_t node)>& may_claim) const;
  /// Tells whoever watches the refusals, such as the conformance kit.
  void report(size_t backend, const core::Node& node, const Refusal& refusal) const;

 private:
  std::optional<Refusal> objection_to(size_t backend, const core::Graph& graph, const core::Node& node) const;

  const Candidates& candidates_;
  const Bans& bans_;
  NanRules nan_rules_;
};

/// `evaluate` folds the constant parts of decompositions, and may be empty. Throws, with every reason, if any node is
/// left over.
Choices choose(core::Graph graph, const Gate& gate, const core::Evaluator& evaluate,
               const IntegerDeclines& integer_declines);

/// Throws if no backend takes a conversion. The memo may be null.
LaidOutChoices assign_layouts(Choices choices, const Gate& gate, core::WeightMemo* memo);

/// The result has no payloads yet.
core::Lowering partition(LaidOutChoices choices, const Candidates& candidates);

/// Throws the reasons why no backend took these nodes.
[[noreturn]] void refuse_nodes(const Choices& choices, std::span<const size_t> nodes, bool is_strict);

}  // namespace ferrule::host
