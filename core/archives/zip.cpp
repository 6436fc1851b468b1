// The records are those of PKWARE's APPNOTE, section 4.3. minizip is no option: version 1.1, which Debian 12 has,
// misses an entry's ZIP64 fields on 64-bit machines.
#include "core/archives/zip.hpp"

#include <libdeflate.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/limits.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kDamagedDirectory = "the archive's list of contents is damaged";

/// Reads little-endian fields at their offsets in a record.
struct Record {
  Record(std::string_view file, uint64_t start, std::string_view signature = "")
      : bytes(file.substr(std::min<uint64_t>(start, file.size()))) {
    check(bytes.starts_with(signature), "{}", kDamagedDirectory);
  }

  std::string_view text(uint64_t offset, uint64_t size) const {
    check(offset <= bytes.size() && size <= bytes.size() - offset, "{}", kDamagedDirectory);
    return bytes.substr(offset, size);
  }

  uint64_t number(uint64_t offset, size_t size) const {
    uint64_t value = 0;
    std::memcpy(&value, text(offset, size).data(), size);
    return value;
  }

  std::string_view bytes;
};

struct Directory {
  uint64_t count;
  uint64_t offset;
};

Directory find_directory(std::string_view file) {
  constexpr size_t kEndSize = 22;
  constexpr size_t kLocatorSize = 20;
  const size_t tail = file.size() - std::min(file.size(), kEndSize + UINT16_MAX);
  const size_t found = file.substr(tail).rfind("PK\x05\x06");
  check(found != std::string_view::npos && tail + found + kEndSize <= file.size(),
        "the archive is truncated or damaged: its list of contents is missing");
  const Record end(file, tail + found);
  const Record locator(file, tail + found - kLocatorSize);
  if (!locator.bytes.starts_with("PK\x06\x07")) return {end.number(10, 2), end.number(16, 4)};
  const Record wide_end(file, locator.number(8, 8), "PK\x06\x06");
  return {wide_end.number(32, 8), wide_end.number(48, 8)};
}

/// The fields that overflowed stand in the ZIP64 block, in this order.
void widen(std::string_view extras, std::initializer_list<uint64_t*> fields) {
  constexpr uint64_t kZip64 = 1;
  for (Record block(extras, 0); block.bytes.size() >= 4; block = Record(block.bytes, 4 + block.number(2, 2))) {
    if (block.number(0, 2) != kZip64) continue;
    size_t next = 4;
    for (uint64_t* field : fields) {
      if (*field == UINT32_MAX) *field = block.number(std::exchange(next, next + 8), 8);
    }
  }
}

/// Returns whether the stream fills the buffer exactly.
bool inflate_into(const Buffer& stream, const Buffer& contents) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), &libdeflate_free_decompressor);
  return inflater &&
         libdeflate_deflate_decompress(inflater.get(), stream.data(), stream.size(), contents.mutable_data(),
                                       contents.size(), nullptr) == LIBDEFLATE_SUCCESS;
}

}  // namespace

Zip::Zip(Buffer file) : file_(std::move(file)) {
  constexpr size_t kHeaderSize = 46;
  for (auto [count, offset] = find_directory(file_.text()); count > 0; --count) {
    const Record header(file_.text(), offset, "PK\x01\x02");
    Entry entry{header.number(10, 2), header.number(16, 4), header.number(24, 4), header.number(20, 4),
                header.number(42, 4)};
    std::string name(header.text(kHeaderSize, header.number(28, 2)));
    const std::string_view extras = header.text(kHeaderSize + name.size(), header.number(30, 2));
    offset += kHeaderSize + name.size() + extras.size() + header.number(32, 2);
    widen(extras, {&entry.size, &entry.stored_size, &entry.header_offset});
    check((header.number(8, 2) & 1U) == 0, "the archive is encrypted; unpack it, and zip it without a password");
    std::ranges::replace(name, '\\', '/');  // as Windows PowerShell writes them
    entries_.emplace(std::move(name), entry);
  }
}

std::vector<std::string> Zip::names_ending_in(std::string_view suffix) const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) {
    if (name.ends_with(suffix)) names.push_back(name);
  }
  return names;
}

Buffer Zip::read(const std::string& name, size_t largest_size) const {
  constexpr size_t kHeaderSize = 30;
  constexpr uint64_t kDeflated = 8;
  // Deflate cannot shrink data further than this, so a larger claim is refused before any memory is spent on it.
  constexpr uint64_t kMaxRatio = 1032;
  check(contains(name), "the archive lacks {}", name);
  if (const auto found = read_.find(name); found != read_.end()) return found->second;
  const auto& [method, crc, size, stored_size, header_offset] = entries_.at(name);
  check(method == 0 || method == kDeflated, "the archive's entry {} is compressed with something other than deflate",
        name);
  check(size <= largest_size, "the archive's entry {} is past the limit of {} MiB", name, largest_size >> 20U);
  const size_t allowance = std::max(kAlwaysUnpacked, kMaxUnpackingRatio * file_.size());
  check(size <= allowance - unpacked_size_,
        "with {}, the archive unpacks past the limit of {} MiB; store it without compression", name, allowance >> 20U);
  unpacked_size_ += size;
  const Record header(file_.text(), header_offset, "PK\x03\x04");
  const Buffer stored =
      file_.slice(header_offset + kHeaderSize + header.number(26, 2) + header.number(28, 2), stored_size);
  const bool inflates = method != 0 && size / kMaxRatio <= stored_size;
  const Buffer contents = inflates ? Buffer::allocate(size) : stored;
  const bool is_whole = inflates ? inflate_into(stored, contents) : stored_size == size;
  const uint32_t actual_crc = is_whole ? checksum(contents.bytes()) : 0;
  // torch.serialization.set_crc32_options(False) leaves the field at zero.
  check(is_whole && (crc == 0 || crc == actual_crc), "the archive's entry {} is damaged", name);
  return read_[name] = contents.watched(actual_crc);
}

}  // namespace ferrule::core
