#include "core/archives/npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <string>

#include "core/archives/zip.hpp"
#include "core/data/check.hpp"
#include "ferrule/dim_order.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kDamagedHeader = "the .npy header is damaged";

/// NumPy's type code without its byte order: "f4".
std::string type_code(DType dtype) {
  char kind = is_float(dtype) ? 'f' : 'i';
  if (dtype == DType::kBool) kind = 'b';
  if (dtype == DType::kUInt8) kind = 'u';
  return fmt::format("{}{}", kind, size_of(dtype));
}

/// The rest of the header, a Python dict literal, from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of("'\": ", std::min(header.find(key), header.size()) + key.size());
  check(start != std::string_view::npos, "{}", kDamagedHeader);
  return header.substr(start);
}

Shape parse_shape(std::string_view text) {
  check(text.starts_with('('), "{}", kDamagedHeader);
  Shape shape;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of("(, L"), text.size()));
    if (text.starts_with(')')) return shape;
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    check(failure == std::errc(), "{}", kDamagedHeader);
    text.remove_prefix(static_cast<size_t>(end - text.data()));
  }
}

/// The bits of uint16, uint32 or uint64, which come as the signed dtype of that width.
Tensor from_unsigned(const Tensor& bits) {
  Tensor wide = bits.to(DType::kInt64);
  const uint64_t mask = UINT64_MAX >> (64 - 8 * size_of(bits.type.dtype));
  for (uint64_t& number :
       std::span(reinterpret_cast<uint64_t*>(wide.buffer.mutable_data()), element_count(wide.type.shape))) {
    number &= mask;
    check(number <= INT64_MAX, "the value {} does not fit int64", number);
  }
  return wide;
}

/// The header, and the bytes behind it.
std::pair<std::string_view, Buffer> split_npy(const Buffer& file) {
  check(file.text().starts_with(kMagic), "not a .npy file; write one with numpy.save");
  const size_t length_size = file.slice(kMagic.size(), 2).text()[0] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, file.slice(8, length_size).data(), length_size);
  const std::string_view header = file.slice(8 + length_size, length).text();
  const size_t start = 8 + length_size + length;
  return {header, file.slice(start, file.size() - start)};
}

Array parse_npy(const Buffer& file) {
  const auto [header, stored] = split_npy(file);
  std::string_view descriptor = value_of(header, "descr");
  descriptor = descriptor.substr(0, descriptor.find_first_of("'\""));
  check(!descriptor.empty(), "{}", kDamagedHeader);
  std::string code(descriptor.substr(1));
  const bool is_wide_unsigned = code.starts_with('u') && code != "u1";
  if (is_wide_unsigned) code[0] = 'i';
  const bool is_complex = code == "c8" || code == "c16";
  if (is_complex) code = code == "c8" ? "f4" : "f8";
  const auto* found = std::ranges::find_if(kDTypeTable, [&](const DTypeInfo& info) {
    return info.dtype != DType::kBFloat16 && code == type_code(info.dtype);
  });
  check(found != kDTypeTable.end(), "the NumPy dtype {} is not supported; use a bool, integer, float or complex array",
        descriptor);

  TensorType type{found->dtype, parse_shape(value_of(header, "shape"))};
  if (is_complex) type.shape.push_back(2);
  check_shape(type.shape);
  DimOrder order = contiguous_order(type.shape.size());
  if (value_of(header, "fortran_order").starts_with("True"))
    std::reverse(order.begin(), order.end() - (is_complex ? 1 : 0));
  const Buffer data = Buffer::copy_of(stored.slice(0, type.byte_count()).bytes());
  if (descriptor.starts_with('>')) {
    for (size_t at = 0; at < data.size(); at += found->size) {
      std::reverse(data.mutable_data() + at, data.mutable_data() + at + found->size);
    }
  }
  const Tensor tensor = Tensor::gather(data, type, strides_of(type.shape, order));
  return {is_wide_unsigned ? from_unsigned(tensor) : tensor, is_complex};
}

std::map<std::string, Array> parse_npz(const Buffer& file) {
  constexpr std::string_view kSuffix = ".npy";
  check(Zip::is_zip(file), "not a .npz file; write one with numpy.savez");
  const Zip zip(file);
  std::map<std::string, Array> tensors;
  for (const std::string& name : zip.names_ending_in(kSuffix))
    tensors[name.substr(0, name.size() - kSuffix.size())] = in_context(name, [&] { return parse_npy(zip.read(name)); });
  check(!tensors.empty(), "the archive holds no arrays; write one with numpy.savez");
  return tensors;
}

}  // namespace

Array read_npy(const Buffer& file) {
  return file.while_unchanged([&] { return parse_npy(file); });
}

Buffer data_of_npy(const Buffer& file) { return split_npy(file).second; }

std::map<std::string, Array> read_npz(const Buffer& file) {
  return file.while_unchanged([&] { return parse_npz(file); });
}

void write_npy(StagedFiles& files, const std::filesystem::path& path, const Tensor& tensor, bool is_complex) {
  const Tensor stored = tensor.type.dtype == DType::kBFloat16 ? tensor.to(DType::kFloat32) : tensor;
  auto [dtype, shape] = stored.type;
  if (is_complex) shape.pop_back();
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(dtype) == 1 ? '|' : '<',
                  is_complex ? fmt::format("c{}", 2 * size_of(dtype)) : type_code(dtype), fmt::join(shape, ", "),
                  shape.size() == 1 ? "," : "");
  constexpr size_t kPrefixSize = 10;
  header.resize(aligned_size(kPrefixSize + header.size() + 1) - kPrefixSize - 1, ' ');
  header += '\n';
  const std::array<char, 4> version_and_length{1, 0, static_cast<char>(header.size() & 0xFFU),
                                               static_cast<char>(header.size() >> 8U)};
  const std::array<std::span<const std::byte>, 4> parts{std::as_bytes(std::span(kMagic)),
                                                        std::as_bytes(std::span(version_and_length)),
                                                        std::as_bytes(std::span(header)), stored.buffer.bytes()};
  files.add(path, parts);
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  StagedFiles files;
  write_npy(files, path, tensor);
  files.commit();
}

}  // namespace ferrule::core
