// Shares numbered items of work among threads that need not be equally fast.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "ferrule/plugin/host.hpp"

namespace ferrule::kernels::simd {

/// Each worker goes through a range of its own from the front, so that it meets the data that it left in its cache in
/// the layer before. Then it takes what the others have left, from the back.
class Share {
 public:
  static constexpr int64_t kMostWorkers = 256;

  struct alignas(64) Range {
    int64_t size;
    int64_t taken;
    int64_t end;
  };

  Share(Range* ranges, int64_t workers, int64_t worker, int64_t first)
      : ranges_(ranges), workers_(workers), worker_(worker), next_(first) {}

  int64_t worker() const { return worker_; }

  std::optional<int64_t> next() {
    for (; emptied_ < workers_; ++emptied_) {
      Range& range = ranges_[(worker_ + emptied_) % workers_];
      // Xcode 15 has no std::atomic_ref, and std::atomic would have every unused range set to zero.
      if (__atomic_fetch_add(&range.taken, 1, __ATOMIC_RELAXED) >= range.size) continue;
      return emptied_ == 0 ? next_++ : __atomic_fetch_sub(&range.end, 1, __ATOMIC_RELAXED) - 1;
    }
    return {};
  }

 private:
  Range* ranges_;
  int64_t workers_;
  int64_t worker_;
  int64_t next_;
  int64_t emptied_ = 0;
};

/// How many threads it pays to wake for work that would take one core so many cycles.
inline int64_t workers_for(plugin::Host host, double cycles) {
  constexpr double kCyclesForEach = 6000;
  return static_cast<int64_t>(
      std::clamp<double>(cycles / kCyclesForEach, 1, std::min<int64_t>(host.thread_count(), Share::kMostWorkers)));
}

/// Calls `work(Share&)` once for each worker. Together they get every item below `count` once.
template <class Work>
void share(plugin::Host host, int64_t workers, int64_t count, const Work& work) {
  std::array<Share::Range, Share::kMostWorkers> ranges;
  const auto first_of = [=](int64_t worker) { return count * worker / workers; };
  for (int64_t worker = 0; worker < workers; ++worker)
    ranges[worker] = {first_of(worker + 1) - first_of(worker), 0, first_of(worker + 1)};
  host.parallel_for(workers, 1, [&](int64_t worker, int64_t /*end*/) {
    Share items(ranges.data(), workers, worker, first_of(worker));
    work(items);
  });
}

}  // namespace ferrule::kernels::simd
