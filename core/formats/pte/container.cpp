#include "core/formats/pte/container.hpp"

#include <algorithm>
#include <cstring>

#include "core/formats/pte/layout.hpp"

namespace ferrule::core::pte {
namespace {

namespace fs = std::filesystem;

/// That of a .ptd, which lies where a program's does.
struct DataHeader {
  std::array<char, 4> magic;
  uint32_t size;
  uint64_t table_offset;
  uint64_t table_size;
  uint64_t segments_offset;
  uint64_t segments_size;
};

template <class Struct>
Struct header_of(const Buffer& file) {
  Struct header{};
  std::memcpy(static_cast<void*>(&header), file.slice(Header::kOffset, sizeof(header)).data(), sizeof(header));
  return header;
}

Buffer rest_of(const Buffer& bytes, size_t offset) {
  return bytes.slice(offset, bytes.size() - std::min(offset, bytes.size()));
}

template <class Root>
Buffer verified_copy(const Buffer& bytes, const char* identifier) {
  check_file(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "its tables take 2 GiB or more");
  Buffer copy = Buffer::copy_of(bytes.bytes());
  // A table takes four bytes or more, so only a file that shares its tables many times over is past this.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(copy.data()), copy.size(), kMaxNesting,
                                 static_cast<uint32_t>(copy.size() / 4));
  check_file(verifier.VerifyBuffer<Root>(identifier), "its FlatBuffer does not verify");
  return copy;
}

template <class Root>
Buffer segment_of(const Root& root, const Buffer& segments, int64_t index) {
  const wire::Segment& segment = *item_of(root.segments(), index);
  return segments.slice(segment.offset(), segment.size());
}

template <class Root>
void add_named_data(const Root& root, const Buffer& segments, std::multimap<std::string, Buffer>& named) {
  for (const auto* entry : items_of<const wire::NamedData*>(root.named_data())) {
    check_file(present(entry->key()).size() <= kMaxNameSize, "a key is too long");
    named.emplace(entry->key()->str(), segment_of(root, segments, entry->segment()));
  }
}

}  // namespace

DType dtype_of_code(int64_t code) {
  const auto* found = std::ranges::find(kDTypeCodes, code, &std::pair<DType, int8_t>::second);
  check(found != kDTypeCodes.end(), "Ferrule has no dtype for ExecuTorch's scalar type {}", code);
  return found->first;
}

Tensor copy_tensor(const Buffer& bytes, const TensorType& type, const DimOrder& order) {
  check_shape(type.shape);
  const Buffer stored = bytes.slice(0, type.byte_count());
  const Buffer copy = stored.while_unchanged([&] { return Buffer::copy_of(stored.bytes()); });
  stored.drop_pages();
  if (type.dtype != DType::kBool) return Tensor::gather(copy, type, strides_of(type.shape, order));
  return Tensor::gather(copy, {DType::kUInt8, type.shape}, strides_of(type.shape, order)).to(DType::kBool);
}

Container::Container(const Buffer& file, fs::path path) : path_(std::move(path)) {
  const bool has_header = file.text().substr(Header::kOffset).starts_with("eh00");
  const Header header = has_header ? header_of<Header>(file) : Header{.program_size = file.size()};
  program_ = verified_copy<wire::Program>(file.slice(0, header.program_size), wire::ProgramIdentifier());
  check(program().version() == 0, "this .pte has version {}, and Ferrule reads version 0", program().version());
  if (header.segments_offset > 0) segments_ = rest_of(file, header.segments_offset);
  add_named_data(program(), segments_, named_);
}

Buffer Container::segment(int64_t index) const { return segment_of(program(), segments_, index); }

Buffer Container::inline_bytes(const wire::Bytes& bytes) const {
  const auto& list = present(bytes.bytes());
  return program_.slice(static_cast<size_t>(reinterpret_cast<const std::byte*>(list.data()) - program_.data()),
                        list.size());
}

Tensor Container::contents_of(const wire::Tensor& record, const TensorType& type, const DimOrder& order) {
  const wire::TensorDetails* details = record.details();
  if (details != nullptr && details->is_external()) return named_tensor(present(details->name()).str(), type, order);
  const wire::Offsets* table = program().constants();
  if (record.place() != nullptr) {
    table = item_of(program().first_values(), details == nullptr ? 0 : static_cast<int64_t>(details->state_segment()));
  } else if (table == nullptr || flatbuffers::VectorLength(table->offsets()) == 0) {
    return copy_tensor(inline_bytes(*item_of(program().inline_constants(), record.data())), type, order);
  }
  check_file(reinterpret_cast<uintptr_t>(present(table->offsets()).Data()) % 8 == 0, "a list is not aligned");
  return copy_tensor(rest_of(segment(table->segment()), item_of(table->offsets(), record.data())), type, order);
}

Tensor Container::named_tensor(const std::string& key, const TensorType& type, const DimOrder& order) {
  if (!named_.contains(key)) open_data_files();
  const auto [first, end] = named_.equal_range(key);
  check(first != end, "the data called {} is neither in the program nor in a .ptd file beside it", key);
  Tensor tensor = copy_tensor(first->second, type, order);
  for (auto other = std::next(first); other != end; ++other) {
    check(other->second.size() == first->second.size() &&
              copy_tensor(other->second, type, order).buffer.text() == tensor.buffer.text(),
          "the .ptd files beside the program differ in the data called {}; give the right one the program's name", key);
  }
  return tensor;
}

Buffer Container::payload_of(const wire::Delegate& delegate) const {
  const wire::PayloadPlace& place = present(delegate.payload());
  return Buffer::copy_of(
      (place.is_segment() ? segment(place.index()) : inline_bytes(*item_of(program().inline_payloads(), place.index())))
          .bytes());
}

/// The file with the program's own name wins over the others, which may be another model's.
void Container::open_data_files() {
  if (std::exchange(has_opened_data_files_, true) || path_.empty()) return;
  const fs::path own = fs::absolute(path_).replace_extension(".ptd");
  std::error_code ignored;
  if (fs::is_regular_file(own, ignored)) open_data_file(own);
  auto settled = std::exchange(named_, {});
  for (const fs::directory_entry& entry : fs::directory_iterator(own.parent_path(), ignored)) {
    const fs::path& path = entry.path();
    // What has another program's name belongs to that. Names with a dot in front are left by macOS.
    const bool is_taken = fs::exists(fs::path(path).replace_extension(".pte"), ignored);
    if (path.extension() == ".ptd" && path != own && !is_taken && !path.filename().string().starts_with('.') &&
        entry.is_regular_file(ignored))
      open_data_file(path);
  }
  std::erase_if(named_, [&](const auto& entry) { return settled.contains(entry.first); });
  named_.merge(settled);
}

void Container::open_data_file(const fs::path& path) {
  in_context(path.filename().string(), [&] {
    const Buffer file = Buffer::map(path);
    file.while_unchanged([&] {
      check(file.size() > 12 && file.text().substr(4, 8) == "FT01FH01", "this is no .ptd file");
      const auto header = header_of<DataHeader>(file);
      const Buffer tables =
          verified_copy<wire::DataFile>(file.slice(0, header.table_offset + header.table_size), "FT01");
      add_named_data(*flatbuffers::GetRoot<wire::DataFile>(tables.data()), rest_of(file, header.segments_offset),
                     named_);
    });
  });
}

}  // namespace ferrule::core::pte
