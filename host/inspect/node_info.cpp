#include "host/inspect/node_info.hpp"

#include <set>

#include "core/graph/operator.hpp"
#include "core/graph/uses.hpp"
#include "core/graph/work.hpp"

namespace ferrule::host {

std::vector<NodeInfo> describe_nodes(const core::Lowering& lowering) {
  const core::Graph& graph = lowering.graph;
  std::vector<NodeInfo> nodes;
  const core::Uses uses(graph);
  size_t step_count = 0;
  for (size_t partition = 0; partition < lowering.partitions.size(); ++partition) {
    for (const core::NodeRange step : lowering.partitions[partition].steps) {
      for (size_t index = step.begin; index < step.end; ++index) {
        const core::Node& node = graph.nodes[index];
        const core::Origin& origin = graph.origins[node.debug_handle];
        NodeInfo& info = nodes.emplace_back(NodeInfo{.name = graph.name_of(node),
                                                     .target = node.op->name,
                                                     .module_path = origin.module_path,
                                                     .source_name = origin.name,
                                                     .source_target = origin.target,
                                                     .source_file = origin.line.file,
                                                     .source_line = origin.line.number,
                                                     .source_code = origin.line.code,
                                                     .output = info_of(graph[node.outputs.front()]),
                                                     .backend = lowering.partitions[partition].backend,
                                                     .partition = partition,
                                                     .step = step_count,
                                                     .operations = operations_of(graph, node)});
        for (const auto& [backend, reason] : lowering.declines[index]) info.declined.push_back({backend, reason});
        std::set<size_t> read;
        for_each_input(node, [&](core::ValueId input) {
          if (const std::optional<size_t> producer = uses.producer_of(input)) read.insert(*producer);
        });
        info.producers.assign(read.begin(), read.end());
      }
      ++step_count;
    }
  }
  return nodes;
}

}  // namespace ferrule::host
