#include "core/data/mapped_file.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <tuple>
#include <utility>

#include "core/data/bus_errors.hpp"
#include "core/data/check.hpp"
#include "core/data/limits.hpp"

namespace ferrule::core {
namespace {

/// Whether the next write is sure to change the status. A file system's clock moves in ticks, on some in whole seconds.
bool is_settled(const InputFile::Status& status) {
  using namespace std::chrono_literals;
  const bool is_coarse = status.changed == std::chrono::floor<std::chrono::seconds>(status.changed);
  return std::chrono::abs(std::chrono::system_clock::now() - status.changed) > (is_coarse ? 2000ms : 20ms);
}

/// Fresh memory whose huge pages stay whole when it is moved to the destination. Null if there is none.
std::byte* map_memory_for(std::span<const std::byte> destination) {
  const size_t slack = destination.size() >= kHugePage ? kHugePage : 0;
  void* memory = mmap(nullptr, destination.size() + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  auto* start = static_cast<std::byte*>(memory);
  if (slack == 0) return start;
  const size_t head = (reinterpret_cast<uintptr_t>(destination.data()) - reinterpret_cast<uintptr_t>(start)) % slack;
  if (head > 0) munmap(start, head);
  munmap(start + head + destination.size(), slack - head);
#ifdef MADV_HUGEPAGE
  madvise(start + head, destination.size(), MADV_HUGEPAGE);
#endif
  return start + head;
}

/// In one step, so that a thread which is reading the destination never finds it empty.
bool move_memory([[maybe_unused]] std::byte* memory, [[maybe_unused]] std::span<std::byte> destination) {
#ifdef MREMAP_FIXED
  const size_t size = destination.size();
  return mprotect(memory, size, PROT_READ) == 0 &&
         mremap(memory, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, destination.data()) != MAP_FAILED;
#else
  return false;  // Buffer::map reads every file whole on such a system.
#endif
}

}  // namespace

MappedFile::MappedFile(std::unique_ptr<const InputFile> file, size_t size, std::string name)
    : file_(std::move(file)),
      name_(std::move(name)),
      page_size_(static_cast<size_t>(sysconf(_SC_PAGESIZE))),
      is_kept_((size + page_size_ - 1) / page_size_, 0) {
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file_->descriptor(), 0);
  if (memory == MAP_FAILED) fail("cannot read: {}", std::generic_category().message(errno));
  bytes_ = {static_cast<std::byte*>(memory), size};
}

MappedFile::~MappedFile() { munmap(bytes_.data(), bytes_.size()); }

void MappedFile::while_unchanged(const std::function<void()>& body) {
  const BusErrorTrap trap(bytes_);
  const InputFile::Status before = file_->status();
  {
    const std::scoped_lock lock(mutex_);
    check_unchanged(!is_spoilt_ && is_intact(before));
  }
  const auto stayed_intact = [&] {
    const std::scoped_lock lock(mutex_);
    const InputFile::Status after = file_->status();
    is_spoilt_ = is_spoilt_ || after.shows_a_write_since(before) || !is_intact(after) || trap.has_sprung();
    return !is_spoilt_;
  };
  try {
    body();
  } catch (const Error&) {
    check_unchanged(stayed_intact());  // If the file has changed, that is the real cause.
    throw;
  } catch (...) {
    stayed_intact();
    throw;
  }
  check_unchanged(stayed_intact());
}

void MappedFile::watch(std::span<const std::byte> part, uint32_t checksum, std::weak_ptr<const void> lifetime) {
  const std::scoped_lock lock(mutex_);
  watched_.push_back({part, checksum, std::move(lifetime)});
}

void MappedFile::keep(Parts parts) {
  const std::scoped_lock lock(mutex_);
  std::vector<Pages> wanted;
  for (const std::span<const std::byte> part : parts) wanted.push_back(pages_of(part));
  std::ranges::sort(wanted, {}, &Pages::begin);
  // Neighbours are copied together, because a process may have only so many mappings.
  for (auto next = wanted.begin(); next != wanted.end();) {
    Pages joined = *next;
    for (; next != wanted.end() && next->begin <= joined.end; ++next) joined.end = std::max(joined.end, next->end);
    for (const Pages run : runs_in_file(joined)) replace_with_copy(run);
  }
}

void MappedFile::drop_pages(std::span<const std::byte> part) {
  const std::scoped_lock lock(mutex_);
  drop(pages_of(part));
}

MappedFile::Pages MappedFile::pages_of(std::span<const std::byte> part) const {
  const auto offset = static_cast<size_t>(part.data() - bytes_.data());
  return {offset / page_size_, (offset + part.size() + page_size_ - 1) / page_size_};
}

std::vector<MappedFile::Pages> MappedFile::runs_in_file(Pages pages) const {
  std::vector<Pages> runs;
  const std::string_view flags = std::string_view(is_kept_).substr(0, pages.end);
  for (size_t begin = flags.find('\0', pages.begin); begin < pages.end; begin = flags.find('\0', runs.back().end))
    runs.push_back({begin, std::min(flags.find('\1', begin), pages.end)});
  return runs;
}

void MappedFile::drop(Pages pages) const {
  for (const auto [begin, end] : runs_in_file(pages))
    madvise(bytes_.data() + begin * page_size_, (end - begin) * page_size_, MADV_DONTNEED);
}

void MappedFile::replace_with_copy(Pages pages) {
  const size_t offset = pages.begin * page_size_;
  const std::span destination(bytes_.data() + offset, (pages.end - pages.begin) * page_size_);
  drop(pages);
  const auto unmap = [&](std::byte* memory) { munmap(memory, destination.size()); };
  std::unique_ptr<std::byte, decltype(unmap)> copy(map_memory_for(destination), unmap);
  if (copy) check_unchanged(file_->read(offset, {copy.get(), std::min(destination.size(), bytes_.size() - offset)}));
  if (!copy || !move_memory(copy.get(), destination))
    throw PastLimit(fmt::format("out of memory: cannot allocate {} bytes", destination.size()));
  std::ignore = copy.release();
  std::fill_n(is_kept_.begin() + static_cast<ptrdiff_t>(pages.begin), pages.end - pages.begin, 1);
}

bool MappedFile::is_intact(const InputFile::Status& status) {
  if (status == intact_status_) return true;
  const bool is_reliable = is_settled(status);
  for (const auto& [part, expected, lifetime] : watched_) {
    if (lifetime.expired() || runs_in_file(pages_of(part)).empty()) continue;
    if (static_cast<size_t>(part.data() - bytes_.data()) + part.size() > status.size) return false;
    const bool is_same = checksum(part) == expected;
    drop(pages_of(part));
    if (!is_same) return false;
  }
  if (is_reliable) intact_status_ = status;
  return true;
}

void MappedFile::check_unchanged(bool is_unchanged) const {
  check(is_unchanged, "the file {} has changed on disk since it was opened, and this needs what it held; load it again",
        name_);
}

}  // namespace ferrule::core
