#include "host/program/stored_lowerings.hpp"

#include <algorithm>

#include "core/data/check.hpp"
#include "host/compiler/integer_nodes.hpp"
#include "host/compiler/nan_rules.hpp"

namespace ferrule::host {

std::string flaw_of(const core::Lowering& stored, const core::Model& model, BackendSet& backends) {
  // Later files were placed by today's rules, and checking them would read all their weights.
  if (model.format_version != 1) return "";
  const core::Graph& graph = stored.graph;
  const NanRules nan_rules(model.graph);
  for (const core::Partition& partition : stored.partitions) {
    const bool is_named =
        !stored.named_backends.empty() || std::ranges::count(stored.pins, partition.backend, &core::Pin::backend) > 0;
    for (size_t index = partition.nodes().begin; index < partition.nodes().end; ++index) {
      const core::Node& node = graph.nodes[index];
      if (const auto objection = nan_rules.objection_to(backends.get(partition.backend), is_named, graph, node))
        return fmt::format("{} cannot have {}: {}", partition.backend, graph.describe(node), *objection);
    }
  }
  return unsound_integer_node(graph, model.graph);
}

}  // namespace ferrule::host
