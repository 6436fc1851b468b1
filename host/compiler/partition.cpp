// The last stage of placement.
#include <utility>

#include "host/compiler/grouping.hpp"
#include "host/compiler/placement.hpp"

namespace ferrule::host {
namespace {

std::vector<Vertex> dependencies_of(const Choices& choices) {
  std::vector<Vertex> vertices;
  vertices.reserve(choices.steps.size());
  std::vector<std::optional<size_t>> step_giving(choices.graph.values.size());
  for (const Step& step : choices.steps) {
    Vertex vertex{step.backend, {}};
    for (const size_t node : step.claim.nodes) {
      for_each_input(choices.graph.nodes[node], [&](core::ValueId input) {
        if (const std::optional<size_t> giver = step_giving[index_of(input)]) vertex.dependencies.push_back(*giver);
      });
    }
    for (const core::ValueId output : choices.graph.nodes[step.claim.nodes.back()].outputs)
      step_giving[index_of(output)] = vertices.size();
    vertices.push_back(std::move(vertex));
  }
  return vertices;
}

}  // namespace

core::Lowering partition(LaidOutChoices choices, const Candidates& candidates) {
  const std::vector<std::vector<size_t>> groups = group_by_backend(dependencies_of(choices));
  std::deque<core::Node> pool = std::exchange(choices.graph.nodes, {});
  core::Lowering lowering{std::move(choices.graph), {}, {}, {}};
  for (const std::vector<size_t>& group : groups) {
    const Backend& backend = *candidates.backends[choices.steps[group.front()].backend];
    std::vector<core::NodeRange> steps;
    for (const size_t step : group) {
      const auto begin = static_cast<uint32_t>(lowering.graph.nodes.size());
      for (const size_t node : choices.steps[step].claim.nodes) {
        lowering.graph.nodes.push_back(std::move(pool[node]));
        lowering.declines.push_back(std::move(choices.declines[node]));
      }
      steps.push_back({begin, static_cast<uint32_t>(lowering.graph.nodes.size())});
    }
    lowering.partitions.push_back(
        {backend.name(), backend.info().version, backend.compile_time_options(), std::move(steps), {}});
  }
  remove_unused_values(lowering.graph);
  return lowering;
}

}  // namespace ferrule::host
