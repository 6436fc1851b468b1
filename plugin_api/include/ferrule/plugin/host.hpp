#pragma once

#include <cstdint>
#include <exception>
#include <new>
#include <string>
#include <type_traits>

#include "ferrule/plugin.h"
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
    struct Job {
      const Fill* fill;
      std::exception_ptr failure;
    } job{&fill, nullptr};
    const auto run = [](void* user, void* packed) noexcept -> FerruleStatus {
      Job& running = *static_cast<Job*>(user);
      try {
        (*running.fill)(packed);
      } catch (...) {
        running.failure = std::current_exception();
      }
      return running.failure ? FERRULE_FAILED : FERRULE_OK;
    };
    const void* packed = host_->pack(host_, constant.abi(), packing.c_str(), size, run, &job);
    if (job.failure) std::rethrow_exception(job.failure);
    if (packed == nullptr) throw std::bad_alloc();
    return packed;
  }

  void release_constant(Value constant) const { host_->release_constant(host_, constant.abi()); }

 private:
  const FerruleHost* host_;
};

}  // namespace ferrule::plugin
