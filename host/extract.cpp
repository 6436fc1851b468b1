#include "host/extract.hpp"

#include <nlohmann/json.hpp>

#include "core/atomic_file.hpp"
#include "core/check.hpp"

namespace ferrule::host {
namespace {

using Json = nlohmann::ordered_json;

Json describe_values(const core::Graph& graph, const core::ValueIds& ids) {
  Json list = Json::array();
  for (const core::ValueId id : ids) {
    const core::Value& value = graph[id];
    list.push_back({{"name", value.name},
                    {"dtype", name_of(value.type.dtype)},
                    {"shape", value.type.shape},
                    {"dim_order", value.order}});
  }
  return list;
}

Json describe_nodes(const core::Graph& graph, core::NodeRange nodes) {
  Json list = Json::array();
  for (size_t index = nodes.begin; index < nodes.end; ++index) {
    const core::Node& node = graph.nodes[index];
    list.push_back({{"name", graph.name_of(node)},
                    {"target", node.op->name},
                    {"debug_handle", node.debug_handle},
                    {"module", graph.origins[node.debug_handle].module_path}});
  }
  return list;
}

void write(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  core::write_atomically(path, {&bytes, 1});
}

}  // namespace

std::vector<std::filesystem::path> extract(CompiledModel& model, const std::filesystem::path& folder) {
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  core::check(!failure, "cannot make the folder {}: {}", folder.string(), failure.message());

  const std::shared_ptr<const core::Lowering> lowering = model.lowering();
  const core::Graph& graph = lowering->graph;
  const Lowerer lowerer(graph);
  std::vector<std::filesystem::path> files;
  Json partitions = Json::array();
  for (const core::Partition& partition : lowering->partitions) {
    Json file;
    if (partition.payload) {
      // The backend is an installed plugin, so its name is safe in a path.
      const core::Buffer bytes = model.extract(lowerer, partition, *partition.payload);
      write(files.emplace_back(folder / fmt::format("{}.{}", files.size(), partition.backend)), bytes.bytes());
      file = files.back().filename().string();
    }
    const Border border = lowerer.border_of(partition.nodes());
    partitions.push_back({{"backend", partition.backend},
                          {"plugin_version", partition.plugin_version},
                          {"options", partition.options},
                          {"file", file},
                          {"inputs", describe_values(graph, border.inputs)},
                          {"outputs", describe_values(graph, border.outputs)},
                          {"nodes", describe_nodes(graph, partition.nodes())}});
  }
  const Json manifest{{"inputs", describe_values(graph, graph.inputs)},
                      {"outputs", describe_values(graph, graph.outputs)},
                      {"partitions", partitions}};
  const std::string text = manifest.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
  write(folder / "manifest.json", std::as_bytes(std::span(text)));
  return files;
}

}  // namespace ferrule::host
