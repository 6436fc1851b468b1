#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <new>
#include <string>
#include <type_traits>

#include "ferrule/plugin.h"
#include "ferrule/plugin/device.hpp"
#include "ferrule/plugin/node.hpp"

namespace ferrule::plugin {

/// The host's services. Cheap to copy, and valid as long as the backend, so a kernel may capture it.
class Host {
 public:
  explicit Host(const FerruleHost* host) : host_(host) {}

  uint32_t thread_count() const { return host_->thread_count; }
  /// Throws if the plugin should not allocate so much for itself.
  void check_memory(size_t bytes) const {
    if (bytes > host_->memory_limit) throw std::bad_alloc();
  }
  void log(int32_t level, const std::string& message) const { host_->log(host_, level, message.c_str()); }

  /// Calls `body(begin, end)` or `body(begin, end, worker)` on ranges that cover [0, count). It must not throw.
  template <class Body>
  void parallel_for(int64_t count, int64_t grain, Body body) const {
    // NOLINTNEXTLINE(bugprone-exception-escape): ending the process beats unwinding through the host's threads
    const auto task = [](void* user, int64_t begin, int64_t end, [[maybe_unused]] uint32_t worker) noexcept {
      if constexpr (std::is_invocable_v<Body, int64_t, int64_t>) {
        (*static_cast<Body*>(user))(begin, end);
      } else {
        (*static_cast<Body*>(user))(begin, end, worker);
      }
    };
    host_->parallel_for(host_, count, grain, task, &body);
  }

  /// Returns the constant in the named form, calling `fill(void*)` only if the host does not have that form yet.
  template <class Fill>
  const void* pack(Value constant, const std::string& packing, size_t size, const Fill& fill) const {
    Filling<Fill> filling{&fill};
    const void* packed = host_->pack(host_, constant.abi(), packing.c_str(), size, &Filling<Fill>::run, &filling);
    if (filling.failure) std::rethrow_exception(filling.failure);
    if (packed == nullptr) throw std::bad_alloc();
    return packed;
  }

  /// The same, but the form is uploaded, once for all shapes and runners.
  template <class Fill>
  DeviceRegion pack(const DeviceMemory& device, Value constant, const std::string& packing, size_t size,
                    const Fill& fill) const {
    Filling<Fill> filling{&fill};
    try {
      return pack_on_device(device, constant, packing.c_str(), size, &Filling<Fill>::run, &filling);
    } catch (const Error&) {
      if (filling.failure) std::rethrow_exception(filling.failure);
      throw;
    }
  }

  /// The constant as it is, uploaded once. A step needs no such call: its constants come with each Call.
  DeviceRegion upload(const DeviceMemory& device, Value constant) const {
    return pack_on_device(device, constant, "", 0, nullptr, nullptr);
  }

  const FerruleHost* abi() const { return host_; }
  /// False for a host of ABI 1.0.
  bool knows_devices() const { return FERRULE_HAS_FIELD(FerruleHost, host_, pack_on_device); }

  void release_constant(Value constant) const { host_->release_constant(host_, constant.abi()); }

 private:
  /// Carries an exception from `fill` past the host.
  template <class Fill>
  struct Filling {
    static FerruleStatus run(void* user, void* packed) noexcept {
      Filling& self = *static_cast<Filling*>(user);
      try {
        (*self.fill)(packed);
      } catch (...) {
        self.failure = std::current_exception();
      }
      return self.failure ? FERRULE_FAILED : FERRULE_OK;
    }

    const Fill* fill;
    std::exception_ptr failure{};
  };

  DeviceRegion pack_on_device(const DeviceMemory& device, Value constant, const char* packing, size_t size,
                              FerruleStatus (*fill)(void*, void*), void* user) const {
    std::array<char, 512> message{};
    FerruleError error{sizeof(error), sizeof(message), message.data(), 0, 0};
    DeviceRegion region;
    if (host_->pack_on_device(host_, device.abi(), constant.abi(), packing, size, fill, user, &region.buffer,
                              &region.offset, &error) != FERRULE_OK)
      throw Error(message.data());
    return region;
  }

  const FerruleHost* host_;
};

}  // namespace ferrule::plugin
