#pragma once

#include <cstddef>
#include <span>

namespace ferrule::core {

/// Reading a mapped page that its file no longer has raises SIGBUS. While a trap lives, any thread that does so within
/// the trap's bytes gets zeros instead, and the trap notes it. Every other SIGBUS goes to the process's earlier
/// handler.
class BusErrorTrap {
 public:
  explicit BusErrorTrap(std::span<const std::byte> mapped);
  BusErrorTrap(const BusErrorTrap&) = delete;
  BusErrorTrap& operator=(const BusErrorTrap&) = delete;
  ~BusErrorTrap();

  bool has_sprung() const;

  struct Slot;

 private:
  Slot* slot_;
};

}  // namespace ferrule::core
