#include "host/extract.hpp"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "core/atomic_file.hpp"
#include "core/check.hpp"
#include "core/npy.hpp"

namespace ferrule::host {
namespace {

using Json = nlohmann::ordered_json;

Json describe_value(const core::Graph& graph, core::ValueId id) {
  const core::Value& value = graph[id];
  Json json{{"id", index_of(id)},        {"name", value.name},       {"dtype", name_of(value.type.dtype)},
            {"shape", value.type.shape}, {"dim_order", value.order}, {"scale", nullptr},
            {"zero_point", nullptr}};
  if (const auto& quantization = value.quantization) {
    const bool is_per_tensor = quantization->axis < 0;
    json["scale"] = is_per_tensor ? Json(quantization->scale()) : Json(quantization->scales);
    json["zero_point"] = is_per_tensor ? Json(quantization->zero_point()) : Json(quantization->zero_points);
    if (!is_per_tensor) json["axis"] = quantization->axis;
  }
  return json;
}

Json describe_values(const core::Graph& graph, const core::ValueIds& ids) {
  Json list = Json::array();
  for (const core::ValueId id : ids) list.push_back(describe_value(graph, id));
  return list;
}

Json describe_argument(const core::Graph& graph, const core::Argument& argument) {
  const auto describe = [&]<class T>(const T& held) -> Json {
    if constexpr (std::is_same_v<T, core::None>) {
      return nullptr;
    } else if constexpr (std::is_same_v<T, core::ValueId>) {
      return describe_value(graph, held);
    } else if constexpr (std::is_same_v<T, core::ValueIds>) {
      return describe_values(graph, held);
    } else if constexpr (std::is_same_v<T, DType>) {
      return name_of(held);
    } else if constexpr (std::is_same_v<T, double>) {
      return std::isfinite(held) ? Json(held) : Json(fmt::to_string(held));  // JSON has no such numbers.
    } else {
      return held;
    }
  };
  return std::visit(describe, argument);
}

/// Where there is no payload, the nodes are steps left to the host, and come with all that it takes to run them.
Json describe_nodes(const core::Graph& graph, const core::Partition& partition) {
  Json list = Json::array();
  for (size_t index = partition.nodes().begin; index < partition.nodes().end; ++index) {
    const core::Node& node = graph.nodes[index];
    Json& json = list.emplace_back(Json{{"name", graph.name_of(node)},
                                        {"target", node.op->name},
                                        {"debug_handle", node.debug_handle},
                                        {"module", graph.origins[node.debug_handle].module_path}});
    if (partition.payload) continue;
    for (const core::Parameter& parameter : node.op->parameters)
      json["arguments"][parameter.name] = describe_argument(graph, node.argument(parameter.name));
    json["outputs"] = describe_values(graph, node.outputs);
  }
  return list;
}

/// Writes the constants that no payload holds, each as it lies in memory.
Json write_constants(const core::Lowering& lowering, const Lowerer& lowerer, const std::filesystem::path& folder,
                     core::StagedFiles& staged) {
  const core::Graph& graph = lowering.graph;
  std::set<core::ValueId> needed(graph.outputs.begin(), graph.outputs.end());
  for (const core::Partition& partition : lowering.partitions) {
    if (!partition.payload)
      std::ranges::copy(lowerer.border_of(partition.nodes()).constants, std::inserter(needed, needed.end()));
  }
  Json list = Json::array();
  for (const core::ValueId id : needed) {
    const core::Value& value = graph[id];
    if (!value.constant) continue;
    const core::TensorType type{value.type.dtype, shape_in_order(value.type.shape, value.order)};
    const std::string file = fmt::format("constant_{}.npy", index_of(id));
    core::write_npy(staged, folder / file, {type, *value.constant});
    list.emplace_back(describe_value(graph, id))["file"] = file;
  }
  return list;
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
  core::StagedFiles staged;
  Json partitions = Json::array();
  for (const core::Partition& partition : lowering->partitions) {
    Json file;
    if (partition.payload) {
      // The backend is an installed plugin, so its name is safe in a path.
      const core::Buffer bytes = model.extract(lowerer, partition, *partition.payload);
      files.push_back(folder / fmt::format("{}.{}", files.size(), partition.backend));
      staged.add(files.back(), std::array{bytes.bytes()});
      file = files.back().filename().string();
    }
    const Border border = lowerer.border_of(partition.nodes());
    partitions.push_back({{"backend", partition.backend},
                          {"plugin_version", partition.plugin_version},
                          {"options", partition.options},
                          {"file", file},
                          {"inputs", describe_values(graph, border.inputs)},
                          {"outputs", describe_values(graph, border.outputs)},
                          {"nodes", describe_nodes(graph, partition)}});
  }
  const Json manifest{
      {"inputs", describe_values(graph, graph.inputs)},
      {"outputs", describe_values(graph, graph.outputs)},
      {"constants", files.empty() ? Json::array() : write_constants(*lowering, lowerer, folder, staged)},
      {"partitions", partitions}};
  const std::string text = manifest.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
  staged.add(folder / "manifest.json", std::array{std::as_bytes(std::span(text))});
  staged.commit();
  return files;
}

}  // namespace ferrule::host
