#include "output_files.hpp"

#include <charconv>
#include <map>

#include "inputs.hpp"
#include "terminal.hpp"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

std::string output_name(size_t index) { return fmt::format("output_{}.npy", index); }

/// The files that are named as outputs from `first` on would be.
std::map<size_t, fs::path> outputs_from(size_t first, const fs::path& folder) {
  std::map<size_t, fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    size_t index = 0;
    std::from_chars(name.data() + (name.find('_') + 1), name.data() + name.size(), index);
    if (index >= first && name == output_name(index) && entry.is_regular_file()) files[index] = entry.path();
  }
  return files;
}

}  // namespace

void save_outputs(const std::vector<Tensor>& outputs, const Arguments& arguments) {
  const fs::path folder = arguments.output;
  std::error_code failure;
  fs::create_directories(folder, failure);
  if (failure) throw Error(fmt::format("cannot make the folder {}: {}", folder.string(), failure.message()));

  const std::map<size_t, fs::path> earlier = outputs_from(outputs.size(), folder);
  // A run leaves no gap in its numbers.
  size_t next = outputs.size();
  for (const auto& [index, file] : earlier) {
    const bool is_input = is_given_as_input(file, arguments);
    if (index == next++ && !is_input) continue;
    throw Error(fmt::format("{} would pass for an output of this model, but {}; move it, or name another folder",
                            file.string(), is_input ? "is one of its inputs" : "may not be from an earlier run"));
  }

  std::map<fs::path, Tensor> files;
  for (const Tensor& output : outputs) files.emplace(folder / output_name(files.size()), output);
  Tensor::save_each(files);
  // The last goes first, so that a kill leaves no gap.
  for (auto file = earlier.rbegin(); file != earlier.rend(); ++file) fs::remove(file->second);
}

}  // namespace ferrule::cli
