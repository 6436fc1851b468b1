#include "core/program/model.hpp"

#include <utility>

#include "core/generic/flow_examples.hpp"
#include "core/generic/input_shapes.hpp"
#include "core/generic/specialize.hpp"
#include "core/generic/staging.hpp"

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

std::vector<const GenericWeight*> Model::generic_weights() const {
  std::vector<const GenericWeight*> weights;
  const auto add = [&](const GenericGraph& owner) {
    for (const GenericWeight& weight : owner.weights) weights.push_back(&weight);
  };
  if (generic) add(*generic);
  if (!flow) return weights;
  for (const Stage& stage : flow->stages) add(stage.graph);
  return weights;
}

Variant Model::variant_of(const Lowering& lowering) const {
  Variant variant{lowering.graph.input_shapes(), lowering.stage, {}, lowering.symbols};
  if (!flow) return variant;
  for (const ValueId input : lowering.graph.inputs) variant.dtypes.push_back(lowering.graph[input].type.dtype);
  return variant;
}

Model model_of(GenericGraph generic) {
  Model model;
  for (uint32_t place = 0; place < generic.inputs.size(); ++place) {
    if (generic[generic.inputs[place].tensor].is_complex) model.complex_inputs.push_back(place);
  }
  for (uint32_t place = 0; place < generic.outputs.size(); ++place) {
    if (generic[generic.outputs[place]].is_complex) model.complex_outputs.push_back(place);
  }
  if (std::optional<Flow> flow = split_into_stages(generic)) {
    example_variants(*flow, generic.exported_shapes);
    model.graph = border_graph(*flow, generic.exported_shapes);
    model.flow = std::make_shared<Flow>(std::move(*flow));
    return model;
  }
  model.graph = specialize(generic, generic.exported_shapes);
  if (has_free_dims(generic)) model.generic = std::make_shared<GenericGraph>(std::move(generic));
  return model;
}

}  // namespace ferrule::core
