#include "core/formats/pt2/import.hpp"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <map>

#include "core/archives/zip.hpp"
#include "core/data/check.hpp"
#include "core/data/progress.hpp"
#include "core/formats/pt2/numbers.hpp"
#include "core/formats/pt2/other_files.hpp"
#include "core/formats/pt2/pickle.hpp"
#include "core/formats/pt2/signature.hpp"
#include "core/formats/pt2/subclasses.hpp"
#include "core/formats/pt2/translate.hpp"
#include "core/generic/compress_weights.hpp"
#include "core/generic/join_quantizers.hpp"
#include "core/generic/staging.hpp"

namespace ferrule::core {
namespace {

/// Where one model's files lie. The root folder is named after the file as it was first saved.
struct Layout {
  std::string root;
  std::string model;
  bool is_flat = false;  ///< as before PyTorch 2.8

  std::string graph() const {
    return is_flat ? root + "serialized_exported_program.json" : fmt::format("{}models/{}.json", root, model);
  }
  /// The torch.save file for a folder. From PyTorch 2.9 on, only the samples have one.
  std::string saved(std::string_view folder, std::string_view flat_name) const {
    return is_flat ? fmt::format("{}serialized_{}.pt", root, flat_name)
                   : fmt::format("{}data/{}/{}.pt", root, folder, model);
  }
};

std::vector<Layout> find_models(const Zip& zip) {
  constexpr std::string_view kFolder = "models/";
  constexpr std::string_view kSuffix = ".json";
  std::vector<Layout> found;
  for (const std::string& name : zip.names_ending_in(kSuffix)) {
    const size_t file = name.rfind('/') + 1;
    if (const Layout flat{name.substr(0, file), "model", true}; name == flat.graph()) {
      found.push_back(flat);
    } else if (std::string_view(name).substr(0, file).ends_with(kFolder) && name[file] != '.') {
      found.push_back({name.substr(0, file - kFolder.size()), name.substr(file, name.size() - file - kSuffix.size())});
    }
  }
  return found;
}

Layout choose_model(const Zip& zip, std::string_view name) {
  const std::vector<Layout> found = find_models(zip);
  if (found.empty()) refuse_archive(zip);
  if (found.size() == 1 && name.empty()) return found.front();
  std::vector<std::string> names;
  for (const Layout& layout : found) {
    if (layout.model == name) return layout;
    names.push_back(layout.model);
  }
  const auto is_alike = [&](const Layout& layout) { return boost::iequals(layout.model, name); };
  if (std::ranges::count_if(found, is_alike) == 1) return *std::ranges::find_if(found, is_alike);
  check(name.empty(), "the archive has no model called {}; it has {}", name, fmt::join(names, ", "));
  fail("the archive holds {} models ({}); choose one with --model", names.size(), fmt::join(names, ", "));
}

/// Those that the program names, by path. It is changed to name the inner tensors of subclasses instead of those.
std::map<std::string, StoredTensor> find_weights(const Zip& zip, const Layout& layout, ExportedProgram& program) {
  std::map<std::string, StoredTensor> weights;
  for (const bool is_constant : {false, true}) {
    const char* folder = is_constant ? "constants" : "weights";
    const std::string index = fmt::format("{0}data/{1}/{2}_{1}_config.json", layout.root, folder, layout.model);
    const std::string saved = layout.saved(folder, is_constant ? "constants" : "state_dict");
    std::map<std::string, StoredWeight> raw;
    std::map<std::string, StoredTensor> pickled;
    if (zip.contains(index)) {
      raw = parse_weight_index(zip.read(index, kMaxJsonSize).text());
    } else if (zip.contains(saved) && zip.read(saved).size() > 0) {
      pickled = in_context(saved, [&] { return read_saved_dictionary(zip.read(saved)); });
    }
    const auto bytes_of = [&](const std::string& file) {
      return zip.read(fmt::format("{}data/{}/{}", layout.root, folder, file));
    };
    flatten_subclasses(program, [&](const std::string& path) {
      if (!raw.contains(path) || !raw.at(path).is_pickled) return false;
      const std::string& file = raw.at(path).file;
      for (auto& [attribute, inner] : in_context("weight " + path, [&] { return read_subclass(bytes_of(file)); })) {
        inner.storage_name = fmt::format("{}/{}", file, inner.storage_name);
        pickled[fmt::format("{}.{}", path, attribute)] = std::move(inner);
      }
      return true;
    });
    const auto read = [&](const std::string& path) -> StoredTensor {
      if (pickled.contains(path)) return pickled.at(path);
      const std::string& file = raw.at(path).file;
      const RecordedTensor& tensor = raw.at(path).tensor;
      TensorType type = tensor.fixed_type();
      return {file, bytes_of(file), std::move(type), fixed_integers(tensor.strides),
              fixed_integers({tensor.storage_offset}).front()};
    };
    for (const auto& entry : program.weights) {
      const std::string& path = entry.second;
      ProgressScope::report("reading weights", weights.size(), program.weights.size());
      if (weights.contains(path) || (!raw.contains(path) && !pickled.contains(path))) continue;
      (weights[path] = in_context("weight " + path, [&] { return read(path); })).is_constant = is_constant;
    }
  }
  for (const auto& [name, path] : program.weights)
    check(weights.contains(path), "weight {}: the archive does not hold it", path);
  return weights;
}

/// The model is of use without them, so a failure is only noted.
void read_samples(const Zip& zip, const Layout& layout, Model& model) {
  try {
    const Buffer file = zip.read(layout.saved("sample_inputs", "example_inputs"));
    check(file.size() > 0, "the archive was saved without them");
    std::vector<Tensor> samples = read_saved_tensors(file);
    for (size_t input = 0; model.flow && input < model.graph.inputs.size() && input <= samples.size(); ++input) {
      if (!model.flow->border.inputs[input].is_number) continue;
      const Buffer value = Buffer::copy_of(std::as_bytes(std::span(model.flow->border.exported_shapes[input])));
      samples.insert(samples.begin() + static_cast<ptrdiff_t>(input), {{DType::kInt64, {}}, value});
    }
    check(fits_inputs(model.graph, samples), "they do not fit the model's inputs");
    model.samples = std::move(samples);
  } catch (const Error& error) {
    model.sample_problem = error.what();
  }
}

}  // namespace

Model import_pt2(const Buffer& file, const OperatorTable& custom_operators, std::string_view name) {
  if (!Zip::is_zip(file)) refuse_file(file);
  const Zip zip(file);
  const Layout layout = choose_model(zip, name);
  const std::string byte_order = layout.root + "byteorder";
  check(!zip.contains(byte_order) || zip.read(byte_order).text() == "little",
        "archives from big-endian machines are not supported");

  ExportedProgram program = parse_exported_program(zip.read(layout.graph(), kMaxJsonSize).text());
  const std::map<std::string, StoredTensor> stored = find_weights(zip, layout, program);
  std::map<std::string, Tensor> weights;
  for (const auto& entry : stored)
    weights[entry.first] = in_context("weight " + entry.first, [&] { return entry.second.gather(); });
  add_number_outputs(program);
  GenericGraph generic = translate(program, weights, custom_operators);
  compress_weights(generic);
  join_quantizers(generic);
  Model model = model_of(std::move(generic));
  check_states_are_apart(model, stored);
  model.signature = signature_of(program);
  read_samples(zip, layout, model);
  return model;
}

void migrate_stored_export(std::string_view json, const std::map<std::string, Tensor>& weights,
                           const OperatorTable& custom_operators, Model& model) {
  const ExportedProgram program = parse_exported_program(json);
  GenericGraph generic = translate(program, weights, custom_operators);
  check(!split_into_stages(generic), "the program file is damaged: version 1 had no control flow");
  model.generic = std::make_shared<GenericGraph>(std::move(generic));
  // The export also says which arguments were keywords, which the signature of version 1 does not.
  if (!model.signature.empty()) model.signature = signature_of(program);
}

}  // namespace ferrule::core
