#include "core/pt2/zip.hpp"

#include <minizip/unzip.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/check.hpp"

namespace ferrule::core {
namespace {

/// The file that minizip reads, through the callbacks below.
struct Cursor {
  Buffer file;
  size_t position = 0;
};

zlib_filefunc64_def callbacks_for(Cursor& cursor) {
  zlib_filefunc64_def callbacks{};
  callbacks.opaque = &cursor;
  callbacks.zopen64_file = [](void* opaque, const void*, int) { return opaque; };
  callbacks.zclose_file = callbacks.zerror_file = [](void*, void*) { return 0; };
  callbacks.ztell64_file = [](void* opaque, void*) -> ZPOS64_T { return static_cast<Cursor*>(opaque)->position; };
  callbacks.zread_file = [](void* opaque, void*, void* into, uLong size) -> uLong {
    auto& [file, position] = *static_cast<Cursor*>(opaque);
    const size_t count = std::min<size_t>(size, file.size() - position);
    std::memcpy(into, file.data() + position, count);
    position += count;
    return count;
  };
  callbacks.zseek64_file = [](void* opaque, void*, ZPOS64_T offset, int origin) -> long {
    auto& [file, position] = *static_cast<Cursor*>(opaque);
    size_t base = origin == ZLIB_FILEFUNC_SEEK_CUR ? position : 0;
    if (origin == ZLIB_FILEFUNC_SEEK_END) base = file.size();
    if (offset > file.size() - base) return -1;
    position = base + offset;
    return 0;
  };
  return callbacks;
}

struct Entry {
  unz64_file_pos position;
  unz_file_info64 info;
};

}  // namespace

struct Zip::Reader {
  Cursor cursor;
  std::unique_ptr<void, decltype(&unzClose)> archive{nullptr, &unzClose};
  std::map<std::string, Entry> entries;
};

Zip::Zip(Buffer file) : reader_(std::make_unique<Reader>()) {
  reader_->cursor.file = std::move(file);
  zlib_filefunc64_def callbacks = callbacks_for(reader_->cursor);
  reader_->archive.reset(unzOpen2_64("", &callbacks));
  void* archive = reader_->archive.get();
  // minizip is content with the ZIP64 end record, which is not the last thing in the file.
  constexpr size_t kEndRecordSize = 22;
  const std::string_view bytes = reader_->cursor.file.text();
  check(archive != nullptr && bytes.rfind("PK\x05\x06") <= bytes.size() - kEndRecordSize,
        "the archive is truncated or damaged: its list of contents is missing");

  std::string name(UINT16_MAX, '\0');
  for (int status = unzGoToFirstFile(archive); status != UNZ_END_OF_LIST_OF_FILE; status = unzGoToNextFile(archive)) {
    Entry entry{};
    check(status == UNZ_OK && unzGetFilePos64(archive, &entry.position) == UNZ_OK &&
              unzGetCurrentFileInfo64(archive, &entry.info, name.data(), name.size(), nullptr, 0, nullptr, 0) == UNZ_OK,
          "the archive's list of contents is damaged");
    reader_->entries.emplace(name.substr(0, entry.info.size_filename), entry);
  }
}

Zip::~Zip() = default;

bool Zip::contains(const std::string& name) const { return reader_->entries.contains(name); }

std::vector<std::string> Zip::names_ending_in(std::string_view suffix) const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : reader_->entries) {
    if (name.ends_with(suffix)) names.push_back(name);
  }
  return names;
}

Buffer Zip::read(const std::string& name) const {
  check(contains(name), "the archive lacks {}", name);
  const auto& [position, info] = reader_->entries.at(name);
  void* archive = reader_->archive.get();
  const Buffer& file = reader_->cursor.file;
  // Deflate cannot shrink data further than this, so a larger claim is refused before any memory is spent on it.
  constexpr uint64_t kMaxRatio = 1032;
  bool is_whole = info.uncompressed_size / kMaxRatio <= file.size() && unzGoToFilePos64(archive, &position) == UNZ_OK &&
                  unzOpenCurrentFile(archive) == UNZ_OK;
  Buffer contents;
  if (is_whole && info.compression_method == 0) {
    contents = file.slice(unzGetCurrentFileZStreamPos64(archive), info.uncompressed_size);
  } else if (is_whole) {
    contents = Buffer::allocate(info.uncompressed_size);
    for (size_t done = 0; is_whole && done < contents.size();) {
      const auto wanted = static_cast<unsigned>(std::min<size_t>(contents.size() - done, INT32_MAX));
      const int count = unzReadCurrentFile(archive, contents.mutable_data() + done, wanted);
      is_whole = count > 0;
      done += static_cast<size_t>(count);
    }
  }
  unzCloseCurrentFile(archive);
  // torch.serialization.set_crc32_options(False) leaves the field at zero.
  check(is_whole && (info.crc == 0 || info.crc == checksum(contents.bytes())), "the archive's entry {} is damaged",
        name);
  return contents;
}

}  // namespace ferrule::core
