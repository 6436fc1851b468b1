#include "core/program/model.hpp"

namespace ferrule::core {
namespace {

/// The types that must be the same in every lowering. Of free shapes only the inputs' ranks must: a squeeze drops a
/// free dim that is 1.
std::vector<TensorType> border_of(const Graph& graph, bool has_free_dims) {
  std::vector<TensorType> types;
  for (const ValueId id : graph.inputs) {
    TensorType& type = types.emplace_back(graph[id].type);
    if (has_free_dims) std::ranges::fill(type.shape, 0);
  }
  for (const ValueId id : graph.outputs)
    types.push_back(has_free_dims ? TensorType{graph[id].type.dtype, {}} : graph[id].type);
  for (const State& state : graph.states) types.push_back(graph[state.input].type);
  return types;
}

}  // namespace

bool Model::has_border_of(const Graph& other) const {
  return other.inputs.size() == graph.inputs.size() && other.outputs.size() == graph.outputs.size() &&
         border_of(other, generic != nullptr) == border_of(graph, generic != nullptr);
}

}  // namespace ferrule::core
