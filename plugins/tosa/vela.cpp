#include "vela.hpp"

#include <algorithm>
#include <array>
#include <boost/algorithm/string.hpp>
#include <boost/tokenizer.hpp>
#include <cstdlib>
#include <filesystem>

#include "core/archives/npy.hpp"
#include "core/archives/zip.hpp"
#include "core/data/check.hpp"
#include "core/data/input_file.hpp"
#include "host/system/child_process.hpp"

namespace ferrule::tosa {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(fs::temp_directory_path() / "ferrule-vela-XXXXXX") {
    core::check(mkdtemp(path_.data()) != nullptr, "cannot make a folder for Vela in {}",
                fs::temp_directory_path().string());
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path path() const { return path_; }

 private:
  std::string path_;
};

/// The value of a flag that is given as "--flag value" or "--flag=value". The last one counts.
std::optional<std::string> value_of(const Words& words, const std::string& flag) {
  std::optional<std::string> value;
  for (size_t at = 0; at < words.size(); ++at) {
    if (words[at] == flag && at + 1 < words.size()) value = words[at + 1];
    if (words[at].starts_with(flag + '=')) value = words[at].substr(flag.size() + 1);
  }
  return value;
}

/// The user's options, and ExecuTorch's defaults for those that are missing.
Words flags_for(const Spec& spec, const std::string& options) {
  Words words;
  for (const std::string& word : boost::tokenizer(options, boost::escaped_list_separator<char>("", " \t\r\n", "\"'"))) {
    if (!word.empty()) words.push_back(word);
  }
  const auto fill_in = [&](const std::string& flag, const std::string& usual) {
    if (!value_of(words, flag)) words.push_back(flag + '=' + usual);
    return value_of(words, flag).value_or(usual);
  };
  const std::string npu = fill_in("--accelerator-config", spec.has("u55") ? "ethos-u55-128" : "ethos-u85-256");
  const bool is_u55 = npu.starts_with("ethos-u55");
  const bool is_u65 = npu.starts_with("ethos-u65");
  core::check(spec.has("u55") || !(is_u55 || is_u65), "{} needs +u55 in tosa.spec", npu);
  // The other two are the names of sections in that file.
  if (fill_in("--config", "Arm/vela.ini") == "Arm/vela.ini") {
    fill_in("--system-config", is_u55   ? "Ethos_U55_High_End_Embedded"
                               : is_u65 ? "Ethos_U65_High_End"
                                        : "Ethos_U85_SYS_DRAM_Mid");
    fill_in("--memory-mode", is_u55 ? "Shared_Sram" : is_u65 ? "Dedicated_Sram_384KB" : "Sram_Only");
  }
  core::check(fill_in("--output-format", "raw") == "raw",
              "a .pte needs Vela's raw output, so leave out --output-format");
  return words;
}

std::string last_lines_of(const std::string& text) {
  constexpr ptrdiff_t kShown = 12;
  Words lines;
  boost::split(lines, boost::trim_copy(text), boost::is_any_of("\n"), boost::token_compress_on);
  return fmt::format("\n  {}", fmt::join(lines.end() - std::min(kShown, std::ssize(lines)), lines.end(), "\n  "));
}

core::Zip run_vela(const std::string& program, Words arguments, std::span<const std::byte> tosa) {
  const TemporaryFolder folder;
  core::write_atomically(folder.path() / "model.tosa", {&tosa, 1});
  const fs::path results = value_of(arguments, "--output-dir").value_or(folder.path());
  arguments.insert(arguments.end(), {"--output-dir=" + results.string(), folder.path() / "model.tosa"});
  std::error_code ignored;
  fs::remove(results / "model_vela.npz", ignored);  // An earlier one must not be taken for this run's.
  std::optional<system::ChildProcess> vela;
  try {
    vela.emplace(program, arguments, system::ChildProcess::Output::kRead);
  } catch (const Error& error) {
    core::fail(
        "an Ethos-U needs Arm's compiler Vela; run `pip install ethos-u-vela`, or give its path as tosa.vela ({})",
        error.what());
  }
  const std::string log = vela->read_to_end();
  const system::ChildProcess::End end = vela->stop();
  core::check(end.signal == 0 && end.exit_status.value_or(0) == 0 && fs::exists(results / "model_vela.npz"),
              "Vela failed:{}", last_lines_of(log));
  const core::InputFile file(results / "model_vela.npz");
  const core::Buffer bytes = core::Buffer::allocate(file.status().size);
  core::check(file.read(0, {bytes.mutable_data(), bytes.size()}), "cannot read what Vela wrote");
  return core::Zip(bytes);
}

core::Buffer file_of(const core::Zip& arrays, const std::string& name) {
  core::check(arrays.contains(name + ".npy"), "Vela's output has no {}; Ferrule knows that of Vela 5", name);
  return arrays.read(name + ".npy");
}

core::Array array_of(const core::Zip& arrays, const std::string& name) { return read_npy(file_of(arrays, name)); }

int32_t number_in(const core::Array& array, int64_t index) {
  core::check(index < core::element_count(array.type.shape), "Vela's output has a list that is too short");
  return static_cast<int32_t>(load_as<int64_t>(array.type.dtype, array.buffer.data(), index));
}

/// A count, and then for each tensor six sizes, the size of an element, an offset and a region.
std::vector<int32_t> describe_side(const core::Zip& arrays, const std::string& side,
                                   const std::vector<plugin::Value>& values) {
  constexpr int64_t kRank = 6;
  const core::Array shapes = array_of(arrays, side + "_shape");
  core::check(core::element_count(shapes.type.shape) == kRank * std::ssize(values),
              "Vela's network does not have the partition's {} {}s; it may have left operators for a CPU",
              values.size(), side);
  const std::array fields{array_of(arrays, side + "_elem_size"), array_of(arrays, side + "_offset"),
                          array_of(arrays, side + "_region")};
  std::vector<int32_t> numbers{static_cast<int32_t>(values.size())};
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    int64_t bytes = number_in(fields.front(), index);
    for (int64_t dim = 0; dim < kRank; ++dim) bytes *= numbers.emplace_back(number_in(shapes, index * kRank + dim));
    for (const core::Array& field : fields) numbers.push_back(number_in(field, index));
    core::check(bytes == static_cast<int64_t>(values[index].byte_count()),
                "Vela's {} {} is not {}; it may have left operators for a CPU", side, index, values[index].name());
  }
  return numbers;
}

/// A name in 16 bytes, a length in 16 more, and the data padded to a multiple of 16.
void add_block(std::vector<std::byte>& stream, std::string_view name, std::span<const std::byte> data = {}) {
  const auto append = [&](std::span<const std::byte> bytes) {
    stream.insert(stream.end(), bytes.begin(), bytes.end());
    stream.resize((stream.size() + 15) / 16 * 16);
  };
  const auto size = static_cast<uint32_t>(data.size());
  append(std::as_bytes(std::span(name)));
  append(std::as_bytes(std::span(&size, 1)));
  append(data);
}

}  // namespace

void Vela::write_delegate(const Spec& spec, const plugin::Partition& partition, const plugin::Payload& payload,
                          plugin::DelegateSink sink) const {
  core::check(!spec.has("FP"),
              "a .pte holds TOSA only for an Ethos-U, which has no floats; quantize the model, and set tosa.spec to "
              "TOSA-1.0+INT for a U85, or to TOSA-1.0+INT+u55 for a U55 or U65");
  const Words flags = flags_for(spec, options);
  const core::Zip arrays = run_vela(program, flags, payload.bytes);
  const int32_t scratch_size = number_in(array_of(arrays, "scratch_shape"), 0);
  std::vector<std::byte> stream;
  add_block(stream, "vela_bin_stream");
  for (const char* name : {"cmd_data", "weight_data"})
    add_block(stream, name, core::data_of_npy(file_of(arrays, name)).bytes());
  add_block(stream, "scratch_size", std::as_bytes(std::span(&scratch_size, 1)));
  const std::vector<int32_t> inputs = describe_side(arrays, "input", partition.inputs);
  const std::vector<int32_t> outputs = describe_side(arrays, "output", partition.outputs);
  add_block(stream, "inputs", std::as_bytes(std::span(inputs)));
  add_block(stream, "outputs", std::as_bytes(std::span(outputs)));
  add_block(stream, "vela_end_stream");
  sink.set_payload(stream);
  sink.add_compile_spec("target", value_of(flags, "--accelerator-config").value_or(""));
}

}  // namespace ferrule::tosa
