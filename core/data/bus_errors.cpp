#include "core/data/bus_errors.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <mutex>

namespace ferrule::core {

/// A signal handler can take no lock, so slots form a list that only grows, and are used again.
struct BusErrorTrap::Slot {
  std::atomic<bool> is_taken = true;
  std::atomic<uintptr_t> begin = 0;
  std::atomic<uintptr_t> end = 0;
  std::atomic<bool> has_sprung = false;
  Slot* next = nullptr;
};

namespace {

std::atomic<BusErrorTrap::Slot*> trap_slots;
struct sigaction earlier_action;
uintptr_t trapped_page_size;

bool spring_traps(void* address) {
  const auto place = reinterpret_cast<uintptr_t>(address);
  bool is_trapped = false;
  for (BusErrorTrap::Slot* slot = trap_slots; slot != nullptr; slot = slot->next) {
    if (place < slot->end && place >= slot->begin) slot->has_sprung = is_trapped = true;
  }
  return is_trapped && mmap(static_cast<std::byte*>(address) - place % trapped_page_size, trapped_page_size, PROT_READ,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

void on_bus_error(int signal, siginfo_t* info, void* context) {
  if (info->si_code == BUS_ADRERR && spring_traps(info->si_addr)) return;
  if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
    sigaction(signal, &earlier_action, nullptr);
    raise(signal);
  } else if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(signal, info, context);
  } else {
    earlier_action.sa_handler(signal);
  }
}

void install_handler() {
  trapped_page_size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  struct sigaction action{};
  action.sa_sigaction = &on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &action, &earlier_action);
}

BusErrorTrap::Slot* take_slot() {
  for (BusErrorTrap::Slot* slot = trap_slots; slot != nullptr; slot = slot->next) {
    if (!slot->is_taken.exchange(true)) return slot;
  }
  auto* slot = new BusErrorTrap::Slot{.next = trap_slots};
  while (!trap_slots.compare_exchange_weak(slot->next, slot)) {
  }
  return slot;
}

}  // namespace

BusErrorTrap::BusErrorTrap(std::span<const std::byte> mapped) : slot_(take_slot()) {
  static std::once_flag is_installed;
  std::call_once(is_installed, install_handler);
  slot_->has_sprung = false;
  slot_->begin = reinterpret_cast<uintptr_t>(mapped.data());
  slot_->end = slot_->begin + mapped.size();
}

BusErrorTrap::~BusErrorTrap() {
  slot_->end = 0;
  slot_->is_taken = false;
}

bool BusErrorTrap::has_sprung() const { return slot_->has_sprung; }

}  // namespace ferrule::core
