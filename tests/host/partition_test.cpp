#include "host/compiler/grouping.hpp"

#include <gmock/gmock.h>

#include <set>

#include "support/properties.hpp"

namespace ferrule::host {
namespace {

using test::below;

RC_GTEST_PROP(Partition, HasNoCycleAndNoTwoGroupsCouldMerge, ()) {
  const size_t backends = 1 + below(4);
  std::vector<Vertex> vertices(1 + below(40));
  for (size_t index = 0; index < vertices.size(); ++index) {
    vertices[index].backend = below(backends);
    for (size_t count = index == 0 ? 0 : below(3); count > 0; --count)
      vertices[index].dependencies.push_back(below(index));
  }
  const std::vector<std::vector<size_t>> groups = group_by_backend(vertices);

  std::map<size_t, size_t> group_of;
  std::vector<std::set<size_t>> ancestors(groups.size());
  for (size_t group = 0; group < groups.size(); ++group) {
    std::set<size_t> distant;  // reached only by way of another group
    for (const size_t vertex : groups[group]) {
      RC_ASSERT(vertices[vertex].backend == vertices[groups[group][0]].backend);
      for (const size_t dependency : vertices[vertex].dependencies) {
        RC_ASSERT(group_of.contains(dependency));
        const size_t parent = group_of[dependency];
        if (parent == group) continue;
        ancestors[group].insert(parent);
        distant.insert(ancestors[parent].begin(), ancestors[parent].end());
      }
      RC_ASSERT(group_of.emplace(vertex, group).second);
    }
    ancestors[group].insert(distant.begin(), distant.end());
    for (size_t earlier = 0; earlier < group; ++earlier) {
      if (vertices[groups[earlier][0]].backend == vertices[groups[group][0]].backend)
        RC_ASSERT(distant.contains(earlier));
    }
  }
  RC_ASSERT(group_of.size() == vertices.size());
}

TEST(Partition, WaitsForAnotherBackendRatherThanSplit) {
  EXPECT_THAT(group_by_backend({{0, {}}, {1, {}}, {0, {1}}}),
              testing::ElementsAre(std::vector<size_t>{1}, std::vector<size_t>{0, 2}));
}

}  // namespace
}  // namespace ferrule::host
