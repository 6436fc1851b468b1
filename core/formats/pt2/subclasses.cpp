#include "core/formats/pt2/subclasses.hpp"

#include <algorithm>

#include "core/archives/zip.hpp"
#include "core/data/check.hpp"
#include "core/formats/pt2/pickle.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kWayForward =
    "quantize with torchao's Int8WeightOnlyConfig, Int8DynamicActivationInt8WeightConfig, IntxWeightOnlyConfig or "
    "Int8DynamicActivationIntxWeightConfig, or make it a plain tensor before exporting";

void check_class(const std::string& name) {
  const bool is_known = name.ends_with(".Int8Tensor") || name.ends_with(".IntxUnpackedToInt8Tensor");
  check(name.starts_with("torchao.") && is_known, "Ferrule does not read the tensor subclass {}; {}", name,
        kWayForward);
}

}  // namespace

std::map<std::string, StoredTensor> read_subclass(const Buffer& file) {
  check(Zip::is_zip(file), "custom objects are not supported");
  return read_saved_attributes(file, check_class);
}

void flatten_subclasses(ExportedProgram& program, const std::function<bool(const std::string&)>& is_subclass) {
  std::map<std::string, std::string> owners;
  for (const auto& [name, path] : program.weights) {
    if (is_subclass(path)) owners[name] = path;
  }
  if (owners.empty()) return;
  std::erase_if(program.weights, [&](const auto& weight) { return owners.contains(weight.first); });
  std::erase_if(program.nodes, [&](const ExportedNode& node) {
    const bool takes_out = node.origin.target == "export.access_subclass_inner_tensor.default" &&
                           node.outputs.size() == 1 && node.arguments.contains("attr");
    const auto* attribute =
        takes_out ? std::get_if<std::string>(std::get_if<Argument>(&node.arguments.at("attr"))) : nullptr;
    for (const auto& [parameter, argument] : node.arguments) {
      for (const std::string& name : names_in(argument)) {
        if (!owners.contains(name)) continue;
        check(attribute != nullptr,
              "weight {}: {} takes it as a tensor subclass; call run_decompositions() before saving", owners[name],
              node.origin.target);
        program.weights[node.outputs.front()] = owners[name] + "." + *attribute;
        return true;
      }
    }
    return false;
  });
}

}  // namespace ferrule::core
