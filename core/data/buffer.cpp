#include "core/data/buffer.hpp"

#include <libdeflate.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "core/data/check.hpp"
#include "core/data/limits.hpp"
#include "core/data/mapped_file.hpp"

namespace ferrule::core {

namespace {

/// Up to this size a copy costs next to nothing, and needs no open descriptor. Keeping part of a mapping takes mremap.
#ifdef MREMAP_FIXED
constexpr size_t kLargestCopiedFile = size_t{4} << 20U;
#else
constexpr size_t kLargestCopiedFile = SIZE_MAX;
#endif

}  // namespace

Buffer Buffer::allocate(size_t size, Lifetime lifetime) {
  // Up to this size malloc hands out again what was just freed, unless a large alignment is asked for. Fresh pages
  // would cost a call as much as a simple operator does.
  constexpr size_t kLargestRecycled = size_t{32} << 20U;
  const bool wants_huge_pages = size >= (lifetime == Lifetime::kLong ? kHugePage : kLargestRecycled);
  Buffer buffer;
  buffer.size_ = size;
  buffer.readable_size_ = size + FERRULE_ALIGNMENT;
  claim_memory(size);
  void* memory = nullptr;
  if (buffer.readable_size_ < size ||
      posix_memalign(&memory, wants_huge_pages ? kHugePage : FERRULE_ALIGNMENT, buffer.readable_size_) != 0) {
    release_memory(size);
    throw PastLimit(fmt::format("out of memory: cannot allocate {} bytes", size));
  }
#ifdef MADV_HUGEPAGE
  // Kernels stride through weights and activations, which costs many TLB misses on small pages.
  if (wants_huge_pages) madvise(memory, size, MADV_HUGEPAGE);
#endif
  buffer.data_.reset(static_cast<std::byte*>(memory), [size](std::byte* data) {
    std::free(data);
    release_memory(size);
  });
  std::fill_n(buffer.mutable_data() + size, FERRULE_ALIGNMENT, std::byte{});
  return buffer;
}

Buffer Buffer::zeros(size_t size) {
  Buffer buffer;
  buffer.size_ = size;
  buffer.readable_size_ = size + FERRULE_ALIGNMENT;
  claim_memory(size);
  void* memory = mmap(nullptr, buffer.readable_size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    release_memory(size);
    throw PastLimit(fmt::format("out of memory: cannot allocate {} bytes", size));
  }
#ifdef MADV_NOHUGEPAGE
  madvise(memory, buffer.readable_size_, MADV_NOHUGEPAGE);
#endif
  buffer.data_.reset(static_cast<std::byte*>(memory), [size](std::byte* data) {
    munmap(data, size + FERRULE_ALIGNMENT);
    release_memory(size);
  });
  return buffer;
}

bool Buffer::is_blank() const {
  constexpr size_t kPage = 4096;
  return size_ >= kPage && *data() == std::byte{} && std::memcmp(data(), data() + 1, size_ - 1) == 0;
}

Buffer Buffer::copy_of(std::span<const std::byte> bytes) {
  Buffer buffer = allocate(bytes.size());
  std::copy_n(bytes.data(), bytes.size(), buffer.mutable_data());  // libstdc++ 12's ranges::copy goes byte by byte.
  return buffer;
}

Buffer Buffer::borrow(std::span<std::byte> bytes) {
  Buffer buffer;
  buffer.data_ = {std::shared_ptr<void>(), bytes.data()};
  buffer.size_ = buffer.readable_size_ = bytes.size();
  return buffer;
}

Buffer Buffer::map(const std::filesystem::path& path) {
  auto file = std::make_unique<const InputFile>(path);
  const InputFile::Status status = file->status();
  check(status.size > 0, "the file is empty");
  Buffer buffer;
  if (status.size > kLargestCopiedFile) {
    buffer.file_ = std::make_shared<MappedFile>(std::move(file), status.size, path.string());
    return buffer.whole_file();
  }
  constexpr std::align_val_t kAlignment{FERRULE_ALIGNMENT};
  buffer.data_.reset(static_cast<std::byte*>(operator new(status.size, kAlignment)),
                     [](std::byte* data) { operator delete(data, kAlignment); });
  buffer.size_ = buffer.readable_size_ = status.size;
  check(file->read(0, {buffer.mutable_data(), status.size}) && !file->status().shows_a_write_since(status),
        "the file has changed on disk while it was read");
  return buffer;
}

Buffer Buffer::slice(size_t offset, size_t size) const {
  check(offset <= size_ && size <= size_ - offset, "the file is truncated: {} bytes at {} lie past its {} bytes", size,
        offset, size_);
  Buffer part = *this;
  part.data_ = {data_, data_.get() + offset};
  part.size_ = size;
  part.readable_size_ = readable_size_ - offset;
  return part;
}

Buffer Buffer::aligned() const {
  const bool is_aligned = reinterpret_cast<uintptr_t>(data()) % FERRULE_ALIGNMENT == 0;
  return is_aligned && readable_size_ >= size_ + FERRULE_ALIGNMENT ? *this : copy_of(bytes());
}

Buffer Buffer::whole_file() const {
  Buffer whole = *this;
  if (!file_) return whole;
  whole.data_ = {file_, file_->bytes().data()};
  whole.size_ = whole.readable_size_ = file_->bytes().size();
  return whole;
}

void Buffer::guard(const std::function<void()>& body) const { file_ ? file_->while_unchanged(body) : body(); }

Buffer Buffer::watched(uint32_t checksum) const {
  Buffer part = *this;
  if (!file_) return part;
  // With an owner of its own, so that its lifetime is not the file's.
  part.data_.reset(mutable_data(), [owner = data_](std::byte* /*data*/) mutable { owner = {}; });
  file_->watch(bytes(), checksum, part.lifetime());
  return part;
}

void Buffer::keep(std::span<const Buffer> buffers) const {
  if (!file_) return;
  std::vector<std::span<const std::byte>> parts;
  for (const Buffer& buffer : buffers) {
    if (buffer.file_ == file_)
      parts.emplace_back(buffer.data(), std::min(buffer.size_ + FERRULE_ALIGNMENT, buffer.readable_size_));
  }
  file_->keep(parts);
}

void Buffer::drop_pages() const {
  if (file_) file_->drop_pages(bytes());
}

Buffer Slabs::allocate(size_t size) {
  constexpr size_t kSmallest = 16384;
  if (size < kSmallest || size >= kHugePage) return Buffer::allocate(size);
  // A few small ones would leave most of a huge page unused.
  requested_ += size;
  if (requested_ < kHugePage) return Buffer::allocate(size);
  if (used_ + size > slab_.size()) {
    slab_ = Buffer::allocate(4 * kHugePage);
    used_ = 0;
  }
  Buffer part = slab_.slice(std::exchange(used_, used_ + aligned_size(size) + FERRULE_ALIGNMENT), size);
  std::fill_n(part.mutable_data() + size, FERRULE_ALIGNMENT, std::byte{});
  // With an owner of its own, so that its lifetime is not the slab's.
  part.data_.reset(part.mutable_data(), [slab = slab_](std::byte* /*data*/) mutable { slab = {}; });
  return part;
}

uint32_t checksum(std::span<const std::byte> bytes) { return libdeflate_crc32(0, bytes.data(), bytes.size()); }

}  // namespace ferrule::core
