#include "host/inspect/extract.hpp"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "core/archives/npy.hpp"
#include "core/data/atomic_file.hpp"
#include "core/data/check.hpp"
#include "host/backends/abi_graph.hpp"
#include "host/inspect/extracted_files.hpp"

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

Json describe_input_writes(const core::Graph& graph) {
  Json list = Json::array();
  for (const auto& [input, value] : graph.input_writes)
    list.push_back({{"input", describe_value(graph, graph.inputs[input])}, {"output", describe_value(graph, value)}});
  return list;
}

Json describe_checks(const core::Graph& graph) {
  Json list = Json::array();
  for (const core::Check& check : graph.checks)
    list.push_back({{"condition", describe_value(graph, check.condition)}, {"message", check.message}});
  return list;
}

Json ids_of(const core::ValueIds& ids) {
  Json list = Json::array();
  for (const core::ValueId id : ids) list.push_back(index_of(id));
  return list;
}

/// Stages the files of a model's first lowering, and describes them.
class Extraction {
 public:
  Extraction(Program& model, std::filesystem::path folder)
      : model_(model),
        lowering_(model.lowering()),
        graph_(lowering_->graph),
        uses_(graph_),
        folder_(std::move(folder)) {}

  void stage() {
    const core::ValueIds results = graph_.results();
    needed_.insert(results.begin(), results.end());
    Json partitions = Json::array();
    for (const core::Partition& partition : lowering_->partitions) partitions.push_back(add_partition(partition));
    const Json manifest{{"inputs", describe_values(graph_, graph_.inputs)},
                        {"outputs", describe_values(graph_, graph_.outputs)},
                        {"states", add_states()},
                        {"written_inputs", describe_input_writes(graph_)},
                        {"checks", describe_checks(graph_)},
                        {"constants", payloads_.empty() ? Json::array() : add_constants()},
                        {"partitions", partitions}};
    const std::string text = manifest.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
    staged_.add(folder_ / kManifestFile, std::array{std::as_bytes(std::span(text))});
  }

  /// Returns the paths of the payloads.
  std::vector<std::filesystem::path> commit() {
    const auto earlier = earlier_extracted_files(folder_, names_, model_.registry());
    staged_.commit();
    for (const std::filesystem::path& file : earlier) {
      std::error_code failure;
      std::filesystem::remove(file, failure);
      core::check(!failure, "cannot remove {}, which is an earlier model's: {}", file.string(), failure.message());
    }
    return payloads_;
  }

 private:
  Json add_partition(const core::Partition& partition) {
    Border border = border_of(uses_, partition.nodes());
    Json file;
    if (partition.payload) {
      const auto [bytes, is_self_contained] = model_.extract(uses_, partition, *partition.payload);
      // The backend is an installed plugin, so its name is safe in a path.
      const std::string name = payload_file_name(payloads_.size(), partition.backend);
      staged_.add(payloads_.emplace_back(folder_ / name), std::array{bytes.bytes()});
      names_.insert(name);
      file = name;
      if (is_self_contained) border.constants.clear();
    }
    needed_.insert(border.constants.begin(), border.constants.end());
    return {{"backend", partition.backend},
            {"plugin_version", partition.plugin_version},
            {"options", partition.options},
            {"file", file},
            {"inputs", describe_values(graph_, border.inputs)},
            {"outputs", describe_values(graph_, border.outputs)},
            {"constants", ids_of(border.constants)},
            {"nodes", describe_nodes(graph_, partition)}};
  }

  /// Writes the elements as they lie in memory, and returns the name.
  std::string add_array(const std::string& name, const core::Value& value, const core::Buffer& elements) {
    core::write_npy(staged_, folder_ / name,
                    {{value.type.dtype, shape_in_order(value.type.shape, value.order)}, elements});
    names_.insert(name);
    return name;
  }

  Json add_states() {
    Json list = Json::array();
    for (const auto& [input, output, initial] : graph_.states) {
      const std::string file = add_array(state_file_name(list.size()), graph_[input], initial);
      list.push_back(
          {{"input", describe_value(graph_, input)}, {"output", describe_value(graph_, output)}, {"file", file}});
    }
    return list;
  }

  Json add_constants() {
    Json list = Json::array();
    for (const core::ValueId id : needed_) {
      const core::Value& value = graph_[id];
      if (!value.constant) continue;
      const std::string file = add_array(constant_file_name(index_of(id)), value, *value.constant);
      list.emplace_back(describe_value(graph_, id))["file"] = file;
    }
    return list;
  }

  Program& model_;
  std::shared_ptr<const core::Lowering> lowering_;
  const core::Graph& graph_;
  core::Uses uses_;
  std::filesystem::path folder_;
  core::StagedFiles staged_;
  std::set<std::string> names_;
  std::vector<std::filesystem::path> payloads_;
  std::set<core::ValueId> needed_;  ///< The constants among these are in no payload.
};

}  // namespace

std::vector<std::filesystem::path> extract(Program& model, const std::filesystem::path& folder) {
  core::check(!model.model().flow,
              "a model with control flow or sizes that depend on data has no fixed payloads to extract; export each "
              "branch or body by itself");
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  core::check(!failure, "cannot make the folder {}: {}", folder.string(), failure.message());
  Extraction extraction(model, folder);
  model.reading([&] { extraction.stage(); });
  return extraction.commit();
}

}  // namespace ferrule::host
