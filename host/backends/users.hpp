#pragma once

#include <algorithm>
#include <span>
#include <unordered_set>
#include <vector>

#include "core/graph/graph.hpp"

namespace ferrule::host {

/// For each value, the indices of the nodes that read it.
class Users {
 public:
  explicit Users(const core::Graph& graph) {
    for (size_t node = 0; node < graph.nodes.size(); ++node) add(graph, node);
    for (const core::ValueId result : graph.results()) results_.insert(result);
  }

  std::span<const size_t> of(core::ValueId value) const {
    return index_of(value) < users_.size() ? users_[index_of(value)] : std::span<const size_t>();
  }
  bool is_result(core::ValueId value) const { return results_.contains(value); }

  void add(const core::Graph& graph, size_t node) {
    users_.resize(std::max(users_.size(), graph.values.size()));
    for_each_input(graph.nodes[node], [&](core::ValueId input) {
      std::vector<size_t>& users = users_[index_of(input)];
      if (users.empty() || users.back() != node) users.push_back(node);
    });
  }

  void remove(const core::Graph& graph, size_t node) {
    for_each_input(graph.nodes[node], [&](core::ValueId input) { std::erase(users_[index_of(input)], node); });
  }

 private:
  std::vector<std::vector<size_t>> users_;
  std::unordered_set<core::ValueId> results_;
};

}  // namespace ferrule::host
