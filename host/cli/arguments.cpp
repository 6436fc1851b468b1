#include "arguments.hpp"

#include <algorithm>
#include <optional>
#include <range/v3/view/transform.hpp>

#include "terminal.hpp"

namespace ferrule::cli {
namespace {

/// NumPy makes float64 and int64 by default and has no bfloat16, so another width of the same kind is converted.
Tensor in_dtype(const Tensor& tensor, const TensorInfo& input) {
  const bool are_floats = is_float(tensor.dtype()) && is_float(input.dtype);
  const bool are_integers = is_integer(tensor.dtype()) && is_integer(input.dtype);
  if (tensor.dtype() == input.dtype || !(are_floats || are_integers)) return tensor;
  Tensor converted = tensor.to(input.dtype);
  if (are_integers &&
      !std::ranges::equal(tensor.to(DType::kInt64).values<int64_t>(), converted.to(DType::kInt64).values<int64_t>())) {
    throw Error(fmt::format("the input {} has values that do not fit {}", input.name, name_of(input.dtype)));
  }
  return converted;
}

}  // namespace

Registry find_plugins(const Arguments& arguments) {
  return Registry({arguments.plugin_folders.begin(), arguments.plugin_folders.end()}, Registry::Search::kEnvironment);
}

Options options_of(const Arguments& arguments) {
  Options options;
  options.backends(arguments.backends).strict(arguments.is_strict).threads(arguments.threads);
  options.log([](LogLevel level, std::string_view message) {
    if (level == LogLevel::kWarning) tell("warning", message);
  });
  for (const std::string& option : arguments.options) {
    const size_t equals = option.find('=');
    options.set(option.substr(0, equals), option.substr(equals + 1));
  }
  for (const std::string& pin : arguments.pins) {
    const size_t equals = pin.rfind('=');
    options.pin(pin.substr(0, equals), pin.substr(equals + 1));
  }
  return options;
}

Program open_model(const Arguments& arguments) {
  const Registry registry = find_plugins(arguments);
  for (const PluginFailure& failure : registry.failures()) {
    if (!failure.is_shadowed) tell("warning", fmt::format("skipped {}: {}", failure.path.string(), failure.reason));
  }
  return compile(registry, arguments.model, options_of(arguments));
}

std::vector<Tensor> read_inputs(const Program& program, const Arguments& arguments) {
  const std::vector<TensorInfo>& expected = program.inputs();
  if (arguments.inputs.empty() && !expected.empty()) {
    std::vector<Tensor> samples = program.sample_inputs();
    tell("note", "no -i was given, so the model's own sample inputs are used");
    return samples;
  }
  const auto describe = [](const TensorInfo& input) { return fmt::format("{}: {}", input.name, type_text(input)); };
  const std::string signature = fmt::to_string(fmt::join(expected | ranges::views::transform(describe), ", "));
  if (arguments.inputs.size() != expected.size()) {
    throw Error(fmt::format("the model has {} ({}), but got {}", counted(expected.size(), "input"), signature,
                            arguments.inputs.size()));
  }

  std::vector<std::optional<std::string>> files(expected.size());
  std::vector<std::string> unnamed;
  for (const std::string& input : arguments.inputs) {
    const size_t equals = input.find('=');
    if (equals == std::string::npos || std::filesystem::exists(input)) {
      unnamed.push_back(input);
      continue;
    }
    const std::string name = input.substr(0, equals);
    const auto found = std::ranges::find(expected, name, &TensorInfo::name);
    if (found == expected.end())
      throw Error(fmt::format("the model has no input called {}; it has {}", name, signature));
    std::optional<std::string>& file = files[found - expected.begin()];
    if (file) throw Error(fmt::format("the input {} is given twice", name));
    file = input.substr(equals + 1);
  }
  std::vector<Tensor> tensors;
  auto next_unnamed = unnamed.begin();
  for (size_t index = 0; index < files.size(); ++index) {
    const std::optional<std::string>& file = files[index];
    tensors.push_back(in_dtype(Tensor::load(file ? *file : *next_unnamed++), expected[index]));
  }
  return tensors;
}

}  // namespace ferrule::cli
