#include "inputs.hpp"

#include <algorithm>
#include <filesystem>
#include <range/v3/view/map.hpp>
#include <range/v3/view/transform.hpp>

#include "terminal.hpp"

namespace ferrule::cli {
namespace {

struct Array {
  std::string name;  ///< empty if it goes by order
  Tensor tensor;
};

/// numpy.savez calls the arrays that it got without names arr_0, arr_1 and so on.
void add_archive(const std::string& name, const std::filesystem::path& file, std::vector<Array>& arrays) {
  std::map<std::string, Tensor> members = Tensor::load_all(file);
  if (!name.empty()) {
    if (!members.contains(name) && members.size() > 1) {
      throw Error(fmt::format("{} has no array called {}; it has {}", file.string(), name,
                              fmt::join(members | ranges::views::keys, ", ")));
    }
    arrays.push_back({name, members.contains(name) ? members.at(name) : members.begin()->second});
    return;
  }
  for (int index = 0; const auto member = members.extract(fmt::format("arr_{}", index)); ++index)
    arrays.push_back({"", member.mapped()});
  for (const auto& [member, tensor] : members) arrays.push_back({member, tensor});
}

std::vector<Array> load_arrays(const std::vector<std::string>& words) {
  std::vector<Array> arrays;
  for (const std::string& word : words) {
    const size_t equals = std::filesystem::exists(word) ? std::string::npos : word.find('=');
    const std::string name = equals == std::string::npos ? "" : word.substr(0, equals);
    const std::filesystem::path file = word.substr(equals + 1);
    if (file.extension() == ".npz") {
      add_archive(name, file, arrays);
    } else {
      arrays.push_back({name, Tensor::load(file)});
    }
  }
  return arrays;
}

}  // namespace

std::vector<Tensor> read_inputs(const Program& program, const Arguments& arguments) {
  const std::vector<TensorInfo>& expected = program.inputs();
  if (arguments.inputs.empty() && !expected.empty()) {
    std::vector<Tensor> samples = program.sample_inputs();
    tell("note", "no -i was given, so the model's own sample inputs are used");
    return samples;
  }
  const auto describe = [](const TensorInfo& input) { return fmt::format("{}: {}", input.name, type_text(input)); };
  const std::string signature = fmt::to_string(fmt::join(expected | ranges::views::transform(describe), ", "));
  const std::vector<Array> arrays = load_arrays(arguments.inputs);
  for (const auto& [name, tensor] : arrays) {
    if (name.empty()) continue;
    if (std::ranges::count(expected, name, &TensorInfo::name) == 0)
      throw Error(fmt::format("the model has no input called {}; it has {}", name, signature));
    if (std::ranges::count(arrays, name, &Array::name) > 1)
      throw Error(fmt::format("the input {} is given twice", name));
  }
  if (arrays.size() != expected.size()) {
    throw Error(
        fmt::format("the model has {} ({}), but got {}", counted(expected.size(), "input"), signature, arrays.size()));
  }

  std::vector<Tensor> tensors;
  auto next_unnamed = arrays.begin();
  for (const TensorInfo& input : expected) {
    auto array = std::ranges::find(arrays, input.name, &Array::name);
    if (array == arrays.end()) {
      array = std::ranges::find(next_unnamed, arrays.end(), "", &Array::name);
      if (array == arrays.end()) throw Error(fmt::format("the input {} is missing", input.name));
      next_unnamed = array + 1;
    }
    tensors.push_back(array->tensor.fitted_to(input));
  }
  return tensors;
}

}  // namespace ferrule::cli
