#pragma once

#include <cstddef>
#include <vector>

namespace ferrule::host {

/// A step of the placed graph, as partitioning sees it.
struct Vertex {
  size_t backend = 0;
  std::vector<size_t> dependencies;  ///< earlier vertices
};

/// Groups the vertices so that each group has one backend and depends only on earlier groups, and so that no two
/// groups could be merged without a cycle. Each group is in an order of execution. Takes near-linear time.
std::vector<std::vector<size_t>> group_by_backend(const std::vector<Vertex>& vertices);

}  // namespace ferrule::host
