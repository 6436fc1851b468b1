#include "core/buffer.hpp"

#include <fcntl.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "core/check.hpp"
#include "core/limits.hpp"

namespace ferrule::core {

namespace {

constexpr size_t kHugePage = size_t{2} << 20U;

}  // namespace

Buffer Buffer::allocate(size_t size) {
  Buffer buffer;
  buffer.size_ = size;
  buffer.readable_size_ = size + FERRULE_ALIGNMENT;
  claim_memory(size);
  void* memory = nullptr;
  if (buffer.readable_size_ < size ||
      posix_memalign(&memory, size >= kHugePage ? kHugePage : FERRULE_ALIGNMENT, buffer.readable_size_) != 0) {
    release_memory(size);
    throw PastLimit(fmt::format("out of memory: cannot allocate {} bytes", size));
  }
#ifdef MADV_HUGEPAGE
  // Kernels stride through weights and activations, which costs many TLB misses on small pages.
  if (size >= kHugePage) madvise(memory, size, MADV_HUGEPAGE);
#endif
  buffer.data_.reset(static_cast<std::byte*>(memory), [size](std::byte* data) {
    std::free(data);
    release_memory(size);
  });
  std::fill_n(buffer.mutable_data() + size, FERRULE_ALIGNMENT, std::byte{});
  return buffer;
}

Buffer Buffer::copy_of(std::span<const std::byte> bytes) {
  Buffer buffer = allocate(bytes.size());
  std::ranges::copy(bytes, buffer.mutable_data());
  return buffer;
}

Buffer Buffer::borrow(std::span<std::byte> bytes) {
  Buffer buffer;
  buffer.data_ = {std::shared_ptr<void>(), bytes.data()};
  buffer.size_ = buffer.readable_size_ = bytes.size();
  return buffer;
}

Buffer Buffer::map(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) fail("cannot open: {}", std::generic_category().message(errno));
  const std::unique_ptr<const int, void (*)(const int*)> closer(&file, [](const int* opened) { close(*opened); });

  struct stat status{};
  check(fstat(file, &status) == 0 && !S_ISDIR(status.st_mode), "is a folder, not a file");
  check(S_ISREG(status.st_mode), "is not an ordinary file");
  const auto size = static_cast<size_t>(status.st_size);
  check(size > 0, "the file is empty");
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (memory == MAP_FAILED) fail("cannot read: {}", std::generic_category().message(errno));

  Buffer buffer;
  buffer.data_.reset(static_cast<std::byte*>(memory), [size](std::byte* data) { munmap(data, size); });
  buffer.size_ = buffer.readable_size_ = size;
  buffer.is_mapped_ = true;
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

void Buffer::drop_pages() const {
  if (!is_mapped_) return;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t before = reinterpret_cast<uintptr_t>(data()) % page;
  madvise(data_.get() - before, before + size_, MADV_DONTNEED);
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
