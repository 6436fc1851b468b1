#include "host/program/model_file.hpp"

#include <algorithm>

#include "core/generic/input_shapes.hpp"

namespace ferrule::host {

core::Buffer mapped_file_of(const core::Model& model) {
  std::vector<core::Buffer> buffers = descriptions_of(model);
  const auto add_graph = [&](const core::Graph& graph) {
    for (const core::State& state : graph.states) buffers.push_back(state.initial);
    for (const core::Value& value : graph.values) {
      if (value.constant) buffers.push_back(*value.constant);
    }
  };
  add_graph(model.graph);
  for (const core::Lowering& lowering : model.lowerings) {
    add_graph(lowering.graph);
    std::ranges::move(payloads_of(lowering), std::back_inserter(buffers));
  }
  if (model.source) {
    for (const auto& [path, weight] : model.source->weights) buffers.push_back(weight.buffer);
  }
  const auto found = std::ranges::find_if(buffers, &core::Buffer::is_mapped);
  return found == buffers.end() ? core::Buffer() : found->whole_file();
}

std::vector<core::Buffer> descriptions_of(const core::Model& model) {
  std::vector<core::Buffer> buffers;
  if (model.source) buffers.push_back(model.source->json);
  for (const core::Tensor& sample : model.samples) buffers.push_back(sample.buffer);
  return buffers;
}

std::vector<core::Buffer> payloads_of(const core::Lowering& lowering) {
  std::vector<core::Buffer> buffers;
  for (const core::Partition& partition : lowering.partitions) {
    if (partition.payload) buffers.push_back(partition.payload->bytes);
  }
  return buffers;
}

std::vector<core::Buffer> constants_read_by(const Plan& plan) {
  const core::Graph& graph = plan.graph();
  std::vector<core::Buffer> buffers;
  const auto add = [&](core::ValueId id) {
    if (const auto& constant = graph[id].constant) buffers.push_back(*constant);
  };
  for (const core::State& state : graph.states) buffers.push_back(state.initial);
  std::ranges::for_each(graph.results(), add);
  for (const Task& task : plan.tasks) std::ranges::for_each(task.constants, add);
  return buffers;
}

}  // namespace ferrule::host
