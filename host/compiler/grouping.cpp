#include "host/compiler/grouping.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <list>
#include <queue>
#include <utility>

namespace ferrule::host {
namespace {

using Groups = std::list<std::vector<size_t>>;

/// Stays with one backend for as long as it has a vertex ready, then goes to the one whose vertex comes first.
Groups group_greedily(const std::vector<Vertex>& vertices, size_t backend_count) {
  using Queue = std::priority_queue<size_t, std::vector<size_t>, std::greater<>>;
  std::vector<Queue> ready(backend_count);
  std::vector<std::vector<size_t>> dependents(vertices.size());
  std::vector<size_t> waiting_for(vertices.size());
  for (size_t vertex = 0; vertex < vertices.size(); ++vertex) {
    for (const size_t dependency : vertices[vertex].dependencies) dependents[dependency].push_back(vertex);
    waiting_for[vertex] = vertices[vertex].dependencies.size();
    if (waiting_for[vertex] == 0) ready[vertices[vertex].backend].push(vertex);
  }

  Groups groups;
  for (size_t done = 0; done < vertices.size(); done += groups.back().size()) {
    Queue& queue = *std::ranges::min_element(
        ready, {}, [&](const Queue& other) { return other.empty() ? vertices.size() : other.top(); });
    std::vector<size_t>& group = groups.emplace_back();
    while (!queue.empty()) {
      group.push_back(queue.top());
      queue.pop();
      for (const size_t dependent : dependents[group.back()]) {
        if (--waiting_for[dependent] == 0) ready[vertices[dependent].backend].push(dependent);
      }
    }
  }
  return groups;
}

/// Merges each of the backend's groups into its next one, unless a group between them lies on a path from one to the
/// other. Merging only ever adds paths, so one sweep is enough.
void merge_neighbours(const std::vector<Vertex>& vertices, size_t backend, Groups& groups) {
  const auto is_own = [&](const std::vector<size_t>& group) { return vertices[group.front()].backend == backend; };
  // Marks hold the number of the attempt, so that they need no clearing.
  std::vector<size_t> in_first(vertices.size());
  std::vector<size_t> follows_first(vertices.size());
  const auto depends_on = [&](const std::vector<size_t>& group, const std::vector<size_t>& marks, size_t attempt) {
    return std::ranges::any_of(group, [&](size_t vertex) {
      return std::ranges::any_of(vertices[vertex].dependencies, [&](size_t other) { return marks[other] == attempt; });
    });
  };

  size_t attempt = 0;
  for (auto first = std::ranges::find_if(groups, is_own); first != groups.end();) {
    const auto second = std::find_if(std::next(first), groups.end(), is_own);
    if (second == groups.end()) return;
    ++attempt;
    for (const size_t vertex : *first) in_first[vertex] = attempt;
    std::vector<Groups::iterator> followers;
    for (auto between = std::next(first); between != second; ++between) {
      if (!depends_on(*between, in_first, attempt) && !depends_on(*between, follows_first, attempt)) continue;
      for (const size_t vertex : *between) follows_first[vertex] = attempt;
      followers.push_back(between);
    }
    if (!depends_on(*second, follows_first, attempt)) {
      const auto after = std::next(second);
      for (const auto follower : followers) groups.splice(after, groups, follower);
      first->insert(first->end(), second->begin(), second->end());
      *second = std::move(*first);
      groups.erase(first);
    }
    first = second;
  }
}

}  // namespace

std::vector<std::vector<size_t>> group_by_backend(const std::vector<Vertex>& vertices) {
  if (vertices.empty()) return {};
  const size_t backend_count = std::ranges::max_element(vertices, {}, &Vertex::backend)->backend + 1;
  Groups groups = group_greedily(vertices, backend_count);
  for (size_t backend = 0; backend < backend_count; ++backend) merge_neighbours(vertices, backend, groups);
  return {std::make_move_iterator(groups.begin()), std::make_move_iterator(groups.end())};
}

}  // namespace ferrule::host
