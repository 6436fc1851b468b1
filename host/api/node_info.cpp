#include "host/api/node_info.hpp"

#include "core/operator.hpp"
#include "core/work.hpp"

namespace ferrule {

std::vector<NodeInfo> describe_nodes(const core::Lowering& lowering) {
  const core::Graph& graph = lowering.graph;
  std::vector<NodeInfo> nodes;
  size_t step_count = 0;
  for (size_t partition = 0; partition < lowering.partitions.size(); ++partition) {
    for (const core::NodeRange step : lowering.partitions[partition].steps) {
      for (size_t index = step.begin; index < step.end; ++index) {
        const core::Node& node = graph.nodes[index];
        const core::Origin& origin = graph.origins[node.debug_handle];
        nodes.push_back({graph.name_of(node),
                         node.op->name,
                         origin.module_path,
                         origin.name,
                         origin.target,
                         info_of(graph[node.outputs.front()]),
                         lowering.partitions[partition].backend,
                         partition,
                         step_count,
                         {},
                         operations_of(graph, node)});
        for (const auto& [backend, reason] : lowering.declines[index])
          nodes.back().declined.push_back({backend, reason});
      }
      ++step_count;
    }
  }
  return nodes;
}

}  // namespace ferrule
