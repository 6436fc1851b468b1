// Lets the compiler vectorise a plain loop for the CPU at hand. Files that use it are built with ferrule_vectorize().
#pragma once

#include <algorithm>
#include <cstdint>

#include "ferrule/plugin/host.hpp"

/// Before a loop whose turns neither read nor write what another writes.
#ifdef __clang__
#define FERRULE_INDEPENDENT
#else
#define FERRULE_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace ferrule::kernels {

#ifdef __x86_64__
template <class Body>
__attribute__((target("avx2"), flatten)) auto with_avx2(const Body& body) {
  return Body(body)();  // A store of bytes might change the original's captures, but not those of a copy.
}
#endif

/// Runs the body, which is compiled once for each instruction set. It should capture by value, or the compiler must
/// fear that its own stores change its bounds.
template <class Body>
auto vectorized(const Body& body) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return with_avx2(body);
#endif
  return body();
}

/// Shares items of work among threads that each need scratch memory of their own.
class Parts {
 public:
  /// `work` is the number of elements that one item touches.
  Parts(plugin::Host host, int64_t items, int64_t work)
      : host_(host),
        items_(items),
        count_(std::clamp<int64_t>(items / (kLeastWork / std::max<int64_t>(work, 1) + 1), 1, host.thread_count())) {}

  int64_t count() const { return count_; }

  /// Calls `body(item, part)` for each item. It must not throw.
  template <class Body>
  void for_each(const Body& body) const {
    host_.parallel_for(count_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        for (int64_t item = items_ * part / count_; item < items_ * (part + 1) / count_; ++item) body(item, part);
      }
    });
  }

 private:
  static constexpr int64_t kLeastWork = 16384;

  plugin::Host host_;
  int64_t items_;
  int64_t count_;
};

}  // namespace ferrule::kernels
