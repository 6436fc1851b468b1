#include "core/formats/pt2/other_files.hpp"

#include <array>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kHowToExport =
    "save the PyTorch model with torch.export.save(torch.export.export(model.eval(), inputs), 'model.pt2')";

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
  std::string_view advice = kHowToExport;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "version https://git-lfs", "a Git LFS pointer, not the model itself", "fetch that with `git lfs pull`"},
    {0, "<!DOCTYPE", "a web page", "download the model's raw file instead"},
    {0, "<!doctype", "a web page", "download the model's raw file instead"},
    {0, "\x1f\x8b", "compressed with gzip", "unpack it first"},
    {0, "\x93NUMPY", "a NumPy array", "pass inputs with -i, after the model"},
    {0, "\x80\x02\x8a\x0a", "a torch.save file, which holds no graph"},
    {0, "GGUF", "a GGUF file"},
    {4, "ET1", "an ExecuTorch program (.pte) in another version than ET12"},
    {4, "FT01", "the data of an ExecuTorch program (.ptd)", "name the .pte, and keep this file beside it"},
    {4, "TFL3", "a LiteRT model (.tflite)"},
    {6, "\0\0{\""sv, "a safetensors file, which holds no graph"},
});

/// A ModelProto starts with its IR version, field 1, and goes on with a string or a message.
bool is_onnx(std::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == '\x08' &&
         "\x12\x1a\x22\x28\x32\x3a"sv.find(bytes[2]) != std::string_view::npos;
}

}  // namespace

void refuse_file(const Buffer& file) {
  for (const auto& [offset, bytes, kind, advice] : kSignatures)
    check(file.size() < offset || !file.text().substr(offset).starts_with(bytes), "this is {}; {}", kind, advice);
  check(!is_onnx(file.text()), "this is an ONNX model; {}", kHowToExport);
  fail("not a .pt2 archive, a .frl program or a .pte; {}", kHowToExport);
}

void refuse_archive(const Zip& zip) {
  for (const std::string& name : zip.names_ending_in("")) {
    check(name.find("data/aotinductor/") == std::string::npos,
          "this is an AOTInductor package, which holds compiled code and no graph; {}", kHowToExport);
  }
  check(zip.names_ending_in("constants.pkl").empty(), "this is a TorchScript file; {}", kHowToExport);
  check(zip.names_ending_in("data.pkl").empty(),
        "this is a torch.save file, such as a state_dict, which holds no graph; {}", kHowToExport);
  check(zip.names_ending_in(".pt2").empty(), "this is a zip archive with a .pt2 inside; unpack it first");
  fail("this zip archive holds no exported model; {}", kHowToExport);
}

}  // namespace ferrule::core
