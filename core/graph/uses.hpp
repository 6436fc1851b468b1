// The index of which node makes each value, and which nodes read it. Nodes are named by their place in the graph.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/graph/graph.hpp"

namespace ferrule::core {

/// The graph must outlive the index. Whoever adds a node to it, or retires one, says so here.
class Uses {
 public:
  explicit Uses(const Graph& graph);
  /// One that knows of no node and no result.
  static Uses none(const Graph& graph) { return {graph, 0}; }

  const Graph& graph() const { return *graph_; }

  /// None for an input, a state or a constant.
  std::optional<size_t> producer_of(ValueId value) const;
  /// The same as a node, or null.
  const Node* producing_node(ValueId value) const;
  /// Each once, in the order in which they were added.
  std::span<const uint32_t> users_of(ValueId value) const;
  /// Counts every argument and every result of the graph that is this value.
  size_t count_of(ValueId value) const { return entry_of(value).count; }
  bool is_result(ValueId value) const { return entry_of(value).is_result; }

  void add(size_t node);
  /// The node stays in the graph's list, but counts no more.
  void remove(size_t node);
  /// Call it when the graph's results have `to` in place of `from`, which no node reads any more.
  void move_results(ValueId from, ValueId to);

 private:
  static constexpr uint32_t kNoNode = UINT32_MAX;

  struct Entry {
    uint32_t producer = kNoNode;
    uint32_t count = 0;
    bool is_result = false;
    /// Most values have one user, which then takes no allocation.
    uint32_t only_user = kNoNode;
    std::vector<uint32_t> users{};
  };

  Uses(const Graph& graph, size_t values) : graph_(&graph), entries_(values) {}

  const Entry& entry_of(ValueId value) const {
    static const Entry unused;
    return index_of(value) < entries_.size() ? entries_[index_of(value)] : unused;
  }

  const Graph* graph_;
  std::vector<Entry> entries_;
};

}  // namespace ferrule::core
