#include "host/program/model_file.hpp"

#include <algorithm>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>

namespace ferrule::host {

core::Buffer mapped_file_of(const core::Model& model) {
  std::vector<core::Buffer> buffers = samples_of(model);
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
  for (const core::GenericWeight* weight : model.generic_weights()) buffers.push_back(weight->contents.buffer);
  const auto found = std::ranges::find_if(buffers, &core::Buffer::is_mapped);
  return found == buffers.end() ? core::Buffer() : found->whole_file();
}

std::vector<core::Buffer> samples_of(const core::Model& model) {
  return model.samples | ranges::views::transform(&core::Tensor::buffer) | ranges::to<std::vector>;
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
