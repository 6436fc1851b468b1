#include "core/pt2/import.hpp"

#include <algorithm>
#include <map>

#include "core/check.hpp"
#include "core/pt2/pickle.hpp"
#include "core/pt2/trace.hpp"
#include "core/pt2/zip.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kHowToExport =
    "save it with torch.export.save(torch.export.export(model, inputs), 'model.pt2')";
constexpr std::string_view kTooOld =
    "this archive was saved by PyTorch 2.8 or older; export the model again with 2.9 or later";

/// Where one model's files lie. The root folder is named after the file as it was first saved.
struct Layout {
  std::string root;
  std::string model;

  std::string index_of(std::string_view folder) const {
    return fmt::format("{0}data/{1}/{2}_{1}_config.json", root, folder, model);
  }
};

Layout find_model(const Zip& zip) {
  constexpr std::string_view kFolder = "models/";
  constexpr std::string_view kSuffix = ".json";
  std::vector<Layout> found;
  for (const std::string& name : zip.names_ending_in(kSuffix)) {
    const size_t file = name.rfind('/') + 1;
    if (!std::string_view(name).substr(0, file).ends_with(kFolder) || name[file] == '.') continue;
    found.push_back({name.substr(0, file - kFolder.size()), name.substr(file, name.size() - file - kSuffix.size())});
  }
  if (found.empty()) {
    check(zip.names_ending_in("serialized_exported_program.json").empty(), "{}", kTooOld);
    check(zip.names_ending_in("constants.pkl").empty(), "this is a TorchScript file; {}", kHowToExport);
    check(zip.names_ending_in("data.pkl").empty(), "this is a torch.save file, which holds no graph; {}", kHowToExport);
    fail("this zip archive holds no exported model; {}", kHowToExport);
  }
  check(found.size() == 1, "the archive holds {} models; save the one to run by itself", found.size());
  check(zip.contains(found[0].index_of("weights")), "{}", kTooOld);
  return found[0];
}

class Weights {
 public:
  Weights(const Zip& zip, const Layout& layout) : zip_(&zip) {
    for (const char* folder : {"weights", "constants"}) {
      if (!zip.contains(layout.index_of(folder))) continue;
      for (auto& [path, weight] : parse_weight_index(zip.read(layout.index_of(folder)).text())) {
        weight.file = fmt::format("{}data/{}/{}", layout.root, folder, weight.file);
        index_.emplace(path, std::move(weight));
      }
    }
  }

  Tensor read(const std::string& path) {
    check(index_.contains(path), "the archive does not hold it");
    const auto& [file, tensor] = index_.at(path);
    check(tensor.problem.empty(), "{}", tensor.problem);
    // Tied weights share a file.
    if (!storages_.contains(file)) storages_[file] = zip_->read(file);
    return Tensor::gather(storages_[file], tensor.type, tensor.strides, tensor.storage_offset);
  }

 private:
  const Zip* zip_;
  std::map<std::string, StoredWeight> index_;
  std::map<std::string, Buffer> storages_;
};

/// The model is of use without them, so a failure is only noted.
void read_samples(const Zip& zip, const Layout& layout, Model& model) {
  try {
    const Buffer file = zip.read(fmt::format("{}data/sample_inputs/{}.pt", layout.root, layout.model));
    check(file.size() > 0, "the archive was saved without them");
    std::vector<Tensor> samples = read_saved_tensors(file);
    check(fits_inputs(model.graph, samples), "they do not fit the model's inputs");
    model.samples = std::move(samples);
  } catch (const Error& error) {
    model.sample_problem = error.what();
  }
}

}  // namespace

Model import_pt2(const Buffer& file, const OperatorTable& custom_operators) {
  check(Zip::is_zip(file), "not a .pt2 archive or a .frl program; {}", kHowToExport);
  const Zip zip(file);
  const Layout layout = find_model(zip);
  const std::string byte_order = layout.root + "byteorder";
  check(!zip.contains(byte_order) || zip.read(byte_order).text() == "little",
        "archives from big-endian machines are not supported");

  const ExportedProgram program =
      parse_exported_program(zip.read(fmt::format("{}models/{}.json", layout.root, layout.model)).text());
  Weights weights(zip, layout);
  Model model;
  model.graph = trace(program, [&](const std::string& path) { return weights.read(path); }, custom_operators);
  model.has_dynamic_dims =
      std::ranges::any_of(program.inputs, [&](const std::string& name) { return program.tensors.at(name).is_dynamic; });
  read_samples(zip, layout, model);
  return model;
}

}  // namespace ferrule::core
