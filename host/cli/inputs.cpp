#include "inputs.hpp"

#include <algorithm>
#include <boost/algorithm/string.hpp>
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
    const auto is_alike = [&](const auto& member) { return boost::iequals(member.first, name); };
    auto member = members.size() == 1 ? members.begin() : members.find(name);
    if (member == members.end() && std::ranges::count_if(members, is_alike) == 1)
      member = std::ranges::find_if(members, is_alike);
    if (member == members.end()) {
      throw Error(fmt::format("{} has no array called {}; it has {}", file.string(), name,
                              fmt::join(members | ranges::views::keys, ", ")));
    }
    arrays.push_back({name, member->second});
    return;
  }
  for (int index = 0; const auto member = members.extract(fmt::format("arr_{}", index)); ++index)
    arrays.push_back({"", member.mapped()});
  for (const auto& [member, tensor] : members) arrays.push_back({member, tensor});
}

struct InputFile {
  std::string name;  ///< empty if it has none
  std::filesystem::path path;
};

/// A file's own name may hold any of the signs that otherwise part a word.
InputFile parse_input(const std::string& word) {
  const size_t equals = word.find('=');
  if (std::filesystem::exists(word)) return {"", word};
  if (equals == std::string::npos) return {"", boost::trim_copy(word)};
  const std::string path = word.substr(equals + 1);
  return {boost::trim_copy(word.substr(0, equals)), std::filesystem::exists(path) ? path : boost::trim_copy(path)};
}

std::vector<InputFile> input_files(const Arguments& arguments) {
  std::vector<InputFile> files;
  for (const std::string& word : arguments.inputs) {
    std::vector<std::string> parts{word};
    const InputFile whole = parse_input(word);
    if (whole.name.find(',') != std::string::npos || !std::filesystem::exists(whole.path))
      boost::split(parts, word, boost::is_any_of(","));
    for (const std::string& part : parts)
      files.push_back(parse_input(parts.size() > 1 ? boost::trim_copy(part) : part));
  }
  return files;
}

/// Each under the name of the input that is meant, which may be in another letter case.
std::vector<Array> load_arrays(const Arguments& arguments, const std::vector<TensorInfo>& expected) {
  std::vector<Array> arrays;
  for (const auto& [name, file] : input_files(arguments)) {
    if (boost::iequals(file.extension().string(), ".npz")) {
      add_archive(name, file, arrays);
    } else {
      arrays.push_back({name, Tensor::load(file)});
    }
  }
  for (Array& array : arrays) {
    const auto is_alike = [&](const TensorInfo& input) { return boost::iequals(input.name, array.name); };
    if (!array.name.empty() && std::ranges::count_if(expected, is_alike) == 1)
      array.name = std::ranges::find_if(expected, is_alike)->name;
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
  const std::vector<Array> arrays = load_arrays(arguments, expected);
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

bool is_given_as_input(const std::filesystem::path& file, const Arguments& arguments) {
  return std::ranges::any_of(input_files(arguments), [&](const InputFile& input) {
    std::error_code ignored;
    return std::filesystem::equivalent(input.path, file, ignored);
  });
}

}  // namespace ferrule::cli
