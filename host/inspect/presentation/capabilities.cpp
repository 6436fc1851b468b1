#include "capabilities.hpp"

#include <array>
#include <nlohmann/json.hpp>

namespace ferrule::presentation {

std::string execution_text(Execution execution) {
  return std::array{"native", "emulated", "elsewhere"}.at(static_cast<size_t>(execution));
}

std::vector<std::string> dtype_names(const OperatorInfo& op) {
  std::vector<std::string> names;
  names.reserve(op.dtypes.size() + op.quantized_dtypes.size());
  for (const DType dtype : op.dtypes) names.emplace_back(name_of(dtype));
  for (const DType dtype : op.quantized_dtypes) names.push_back(fmt::format("q{}", name_of(dtype)));
  return names;
}

Json json_of(const PluginInfo& plugin) {
  Json options = Json::array();
  for (const OptionInfo& option : plugin.options) {
    options.push_back({{"key", option.key},
                       {"default", option.default_value},
                       {"help", option.help},
                       {"compile_time", option.is_compile_time}});
  }
  return {{"name", plugin.name},
          {"version", plugin.version},
          {"path", plugin.path.string()},
          {"emulated", plugin.execution == Execution::kEmulated},
          {"execution", execution_text(plugin.execution)},
          {"device", plugin.device},
          {"kind", plugin.is_graph_backend ? "graph" : "step"},
          {"device_memory", plugin.has_device_memory},
          {"precision", name_of(plugin.precision)},
          {"propagates_nan", plugin.propagates_nan},
          {"priority", plugin.priority},
          {"operators", plugin.operators.size()},
          {"options", options}};
}

Json operators_json(const PluginInfo& plugin) {
  Json json = Json::object();
  for (const OperatorInfo& op : plugin.operators) json[op.target] = dtype_names(op);
  return json;
}

}  // namespace ferrule::presentation
