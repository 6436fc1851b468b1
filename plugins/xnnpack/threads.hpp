// The library's own threads, and when to do without them.
#pragma once

#include <pthreadpool.h>
#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <cstdint>

namespace ferrule::xnnpack {

/// One backend's thread pool, started when it is first needed.
class Threads {
 public:
  explicit Threads(uint32_t count) : count_(count) {}
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads();

  /// Null for one thread. A forked child has none of its parent's threads, so it gets another pool. Takes no lock,
  /// which a child could find held for ever.
  pthreadpool_t pool();

 private:
  struct Started {
    pid_t process;
    pthreadpool_t pool;
  };

  uint32_t count_;
  std::atomic<Started*> started_ = nullptr;
};

/// Without this, the workers would spin for milliseconds. XNNPACK's own flag fails when the last operator is small.
void put_to_sleep(pthreadpool_t pool);

/// The pool's threads spin until every one of them has had its turn, which on a crowded machine wastes most of its
/// time. A thread that keeps losing its core shows the crowd, and its runner then works alone for a while.
class CrowdWatch {
 public:
  using Clock = std::chrono::steady_clock;

  bool is_crowded(Clock::time_point now = Clock::now()) const { return now < crowded_until_; }

  /// Counts a run on the pool, which ended `now`, and for how much of it the calling thread had a core.
  void count(Clock::time_point now, Clock::duration elapsed, Clock::duration on_core) {
    constexpr std::chrono::milliseconds kSample(40);
    constexpr int kSamplesAlone = 30;
    elapsed_ += elapsed;
    on_core_ += on_core;
    if (elapsed_ < kSample) return;
    if (on_core_ < elapsed_ * 2 / 3) crowded_until_ = now + kSamplesAlone * elapsed_;
    elapsed_ = on_core_ = {};
  }

  template <class Run>
  void watch(const Run& run) {
    const Clock::time_point start = Clock::now();
    const Clock::duration used = time_on_core();
    run();
    const Clock::time_point end = Clock::now();
    count(end, end - start, time_on_core() - used);
  }

 private:
  static Clock::duration time_on_core();

  Clock::duration elapsed_{};
  Clock::duration on_core_{};
  Clock::time_point crowded_until_;
};

}  // namespace ferrule::xnnpack
