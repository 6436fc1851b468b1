#include "host/program/stored_lowerings.hpp"

#include <algorithm>

#include "core/data/check.hpp"
#include "host/compiler/integer_nodes.hpp"
#include "host/compiler/nan_rules.hpp"

namespace ferrule::host {

bool keeps_lowerings(const core::Model& model, const Options& options) {
  if (model.lowerings.empty()) return false;
  const core::Lowering& stored = model.lowerings.front();
  if (model.is_opaque() && !stored.partitions.empty()) {
    const std::string& backend = stored.partitions.front().backend;
    core::check(options.backends.empty() || std::ranges::count(options.backends, backend) > 0,
                "this file is in the format of the {} backend, and no other can run it", backend);
    return true;
  }
  if (!options.backends.empty() || !options.pins.empty() || options.tunes) return false;
  for (const core::Partition& partition : stored.partitions) {
    if (!options.backend_options.contains(partition.backend)) continue;
    for (const auto& [key, value] : options.backend_options.at(partition.backend)) {
      if (partition.options.contains(key) && partition.options.at(key) != value) return false;
    }
  }
  return true;
}

Options with_stored_options(Options options, const core::Model& model, const Registry& registry) {
  for (const core::Lowering& lowering : model.lowerings) {
    for (const core::Partition& partition : lowering.partitions) {
      const Registry::Entry* entry = registry.find(partition.backend);
      if (entry == nullptr) continue;
      for (const OptionInfo& option : entry->library.options) {
        const auto stored = partition.options.find(option.key);
        if (stored != partition.options.end() && option.is_compile_time)
          options.backend_options[partition.backend].insert(*stored);
      }
    }
  }
  return options;
}

void check_is_installed(const core::Lowering& stored, BackendSet& backends) {
  for (const core::Partition& partition : stored.partitions) {
    core::check(
        backends.registry().find(partition.backend) != nullptr,
        "the program was compiled for the backend {}, which is not installed; add its plugin, or use --backends to "
        "place the model anew",
        partition.backend);
    try {
      backends.get(partition.backend);
    } catch (const Error& error) {
      core::fail("{}; use --backends to place the model anew", error.what());
    }
  }
}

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
