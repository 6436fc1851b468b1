// The forms of constants that backends have asked for, on the host or on a device. All shapes and runners share them.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "core/graph/graph.hpp"
#include "host/backends/device.hpp"

namespace ferrule::host {

/// Safe to share between threads.
class PackedConstants {
 public:
  /// Writes the form into host memory, or throws.
  using Fill = std::function<void(void* packed)>;

  /// The result lives at least as long as the constant's data. With no `fill`, it is the constant as it is.
  Memory form_of(const core::Value& value, const Device* device, std::string packing, size_t size, const Fill& fill);
  /// Frees the forms of the constants that are gone.
  void forget_unused();

 private:
  struct Form {
    std::weak_ptr<const void> original;  ///< Once that is gone, its address in the key may be another's.
    Memory memory;
  };
  /// Small forms share a buffer, as a device may allow only a few thousand.
  struct Slab {
    std::weak_ptr<const void> owner;
    Address next;
    size_t room = 0;
  };
  /// The original's address, the device, the packing with the original's dtype, shape and order, and its size.
  using Key = std::tuple<const void*, const Device*, std::string, size_t>;

  Memory allocate_on(const Device& device, size_t size);

  std::mutex mutex_;
  std::map<Key, Form> forms_;
  core::Slabs host_slabs_;
  std::map<const Device*, Slab> device_slabs_;
  Queues queues_;
};

}  // namespace ferrule::host
