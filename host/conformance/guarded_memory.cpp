#include "host/conformance/guarded_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <new>
#include <string_view>
#include <vector>

#include "core/data/buffer.hpp"
#include "host/conformance/fault.hpp"

namespace ferrule::conformance {
namespace {

constexpr std::byte kCanary{0xA5};
const auto kPage = static_cast<size_t>(sysconf(_SC_PAGESIZE));

constexpr std::string_view kOverrun = R"({"fault": "overrun", "message": "it read or wrote outside a buffer"})"
                                      "\n";
constexpr std::string_view kWroteInput = R"({"fault": "writes to an input", "message": "inputs are read-only"})"
                                         "\n";
constexpr std::string_view kKeptBuffer =
    R"({"fault": "kept a pointer", "message": "it used a buffer of an earlier run"})"
    "\n";
constexpr std::string_view kKeptStruct =
    R"({"fault": "kept a pointer", "message": "it used a node, value or partition after the call that lent it"})"
    "\n";

struct Region {
  std::span<std::byte> inside;  ///< An inaccessible page lies on either side.
  std::string_view explanation = kOverrun;

  void protect(int access, std::string_view meaning_of_a_fault) {
    mprotect(inside.data(), inside.size(), access);
    explanation = meaning_of_a_fault;
  }
};

std::vector<Region> regions;
int crash_file = -1;

Region& add_region(size_t size) {
  size = (size / kPage + 1) * kPage;
  void* memory = mmap(nullptr, size + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  Region& region = regions.emplace_back(Region{{static_cast<std::byte*>(memory) + kPage, size}});
  region.protect(PROT_READ | PROT_WRITE, kOverrun);
  return region;
}

class GuardedStructs : public std::pmr::memory_resource {
  void* do_allocate(size_t size, size_t /*alignment*/) override { return add_region(size).inside.data(); }

  void do_deallocate(void* memory, size_t /*size*/, size_t /*alignment*/) override {
    std::find_if(regions.rbegin(), regions.rend(), [&](const Region& region) {
      return region.inside.data() == memory;
    })->protect(PROT_NONE, kKeptStruct);
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

/// The handler is reset on entry, so the access faults again afterwards and ends the process as it would have.
void explain_crash(int /*signal*/, siginfo_t* information, void* /*context*/) {
  const auto address = reinterpret_cast<uintptr_t>(information->si_addr);
  for (const auto& [inside, explanation] : regions) {
    const auto start = reinterpret_cast<uintptr_t>(inside.data());
    if (address < start - kPage || address >= start + inside.size() + kPage) continue;
    const std::string_view line = address >= start && address < start + inside.size() ? explanation : kOverrun;
    if (write(crash_file, line.data(), line.size()) < 0) break;
  }
  // A signal that was sent, not caused, does not come again by itself.
  if (information->si_code <= 0) raise(information->si_signo);
}

}  // namespace

GuardedBuffer::GuardedBuffer(size_t size, bool is_padded, std::byte fill) : region_(regions.size()) {
  const size_t reach = is_padded ? core::aligned_size(size) + FERRULE_ALIGNMENT : size;
  const std::span<std::byte> inside = add_region(reach + FERRULE_ALIGNMENT).inside;
  bytes_ = inside.last(reach).first(size);
  std::ranges::fill(inside, kCanary);
  std::ranges::fill(bytes_, fill);
}

GuardedBuffer::~GuardedBuffer() { regions[region_].protect(PROT_NONE, kKeptBuffer); }

void GuardedBuffer::make_read_only() { regions[region_].protect(PROT_READ, kWroteInput); }

void GuardedBuffer::check_surroundings(const char* what) const {
  const std::span<std::byte> inside = regions[region_].inside;
  const auto is_canary = [](std::byte byte) { return byte == kCanary; };
  expect(std::all_of(inside.data(), data(), is_canary), "overrun", "it wrote before the start of {}", what);
  expect(std::all_of(data() + bytes_.size(), inside.data() + inside.size(), is_canary), "overrun",
         "it wrote past the end of {}", what);
}

std::pmr::memory_resource& guarded_structs() {
  static GuardedStructs resource;
  return resource;
}

void forget_guarded_memory() {
  for (const Region& region : regions) munmap(region.inside.data() - kPage, region.inside.size() + 2 * kPage);
  regions.clear();
}

void explain_crashes_to(int file) {
  crash_file = file;
  struct sigaction action{};
  action.sa_sigaction = &explain_crash;
  action.sa_flags = static_cast<int>(SA_SIGINFO | SA_RESETHAND);
  sigaction(SIGSEGV, &action, nullptr);
  sigaction(SIGBUS, &action, nullptr);
}

}  // namespace ferrule::conformance
