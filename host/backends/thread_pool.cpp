#include "host/backends/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

namespace ferrule::host {
namespace {

/// A thread, and the one caller at a time that has hired it.
class Worker {
 public:
  bool try_to_hire() { return !is_hired_.load(std::memory_order_relaxed) && !is_hired_.exchange(true); }

  void offer(const ParallelJob& job, int64_t range) {
    job_ = job;
    range_ = range;
    announce(Stage::kOffered);
  }

  /// Runs the range on the calling thread, unless the worker has started on it.
  void take_back() {
    if (advance_from_offered(Stage::kIdle)) job_.run(range_);
  }

  void dismiss_when_done() {
    wait_for(Stage::kIdle);
    is_hired_.store(false, std::memory_order_release);
  }

  [[noreturn]] void serve() {
    while (true) {
      wait_for(Stage::kOffered);
      if (!advance_from_offered(Stage::kRunning)) continue;
      job_.run(range_);
      announce(Stage::kIdle);
    }
  }

  std::atomic<Worker*> next_in_pool = nullptr;
  Worker* next_hired = nullptr;  ///< for the caller that has hired it

 private:
  enum class Stage : uint8_t { kIdle, kOffered, kRunning };

  bool advance_from_offered(Stage next) {
    Stage expected = Stage::kOffered;
    return stage_.load(std::memory_order_relaxed) == expected && stage_.compare_exchange_strong(expected, next);
  }

  void announce(Stage stage) {
    stage_ = stage;
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  }

  /// The next layer usually follows within microseconds, and waking a thread takes tens of them. So this polls first,
  /// then lets any other thread have the core between polls, and only then sleeps.
  void wait_for(Stage wanted) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds kPolling(10);
    constexpr std::chrono::microseconds kYielding(300);
    for (Clock::time_point start = Clock::now(); stage_ != wanted;) {
      const Clock::duration waited = Clock::now() - start;
      if (waited > kYielding) {
        sleep_unless(wanted);
        start = Clock::now();  // Even if the offer was taken back meanwhile, more are likely to follow.
      } else if (waited > kPolling) {
        std::this_thread::yield();
      }
    }
  }

  void sleep_unless(Stage wanted) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    if (stage_ != wanted) changed_.wait(lock);
    --sleepers_;
  }

  // What passes between the two threads has a cache line to itself.
  alignas(64) std::atomic<Stage> stage_ = Stage::kIdle;
  std::atomic<int> sleepers_ = 0;
  ParallelJob job_{};
  int64_t range_ = 0;
  alignas(64) std::atomic<bool> is_hired_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
};

/// The head of a list that only grows. Workers live as long as the process.
std::atomic<Worker*> first_worker;

/// A forked child has none of the threads, so it starts a list of its own.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { first_worker = nullptr; });

/// The worker at this link of the list, which is started if need be. Null if the system allows no more threads.
Worker* worker_at(std::atomic<Worker*>& link) {
  Worker* present = link;
  if (present != nullptr) return present;
  try {
    auto worker = std::make_unique<Worker>();
    if (!link.compare_exchange_strong(present, worker.get())) return present;
    // Should the thread fail to start, callers take back all that they offer it.
    std::thread(&Worker::serve, worker.release()).detach();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the callers do the work themselves
  }
  return link;
}

}  // namespace

void run_in_parallel(const ParallelJob& job, int cores) {
  // Workers are hired in a fixed order, so that each meets the data that it left in its cache in the layer before.
  const int64_t most_workers = std::max<int64_t>(job.ranges, cores) - 1;
  Worker* hired = nullptr;
  int64_t range = 1;
  std::atomic<Worker*>* link = &first_worker;
  for (int64_t asked = 0; asked < most_workers && range < job.ranges; ++asked) {
    Worker* const worker = worker_at(*link);
    if (worker == nullptr) break;
    link = &worker->next_in_pool;
    if (!worker->try_to_hire()) continue;
    worker->next_hired = std::exchange(hired, worker);
    worker->offer(job, range++);
  }

  job.run(0);
  for (; range < job.ranges; ++range) job.run(range);
  for (Worker* worker = hired; worker != nullptr; worker = worker->next_hired) worker->take_back();
  while (hired != nullptr) std::exchange(hired, hired->next_hired)->dismiss_when_done();
}

}  // namespace ferrule::host
