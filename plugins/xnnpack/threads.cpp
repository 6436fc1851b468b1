#include "threads.hpp"

#include <unistd.h>

#include <ctime>
#include <memory>

namespace ferrule::xnnpack {

void put_to_sleep(pthreadpool_t pool) {
  pthreadpool_parallelize_1d(
      pool, [](void*, size_t) {}, nullptr, pthreadpool_get_threads_count(pool), PTHREADPOOL_FLAG_YIELD_WORKERS);
}

Threads::~Threads() {
  const std::unique_ptr<Started> started(started_);
  if (started && started->process == getpid()) pthreadpool_destroy(started->pool);
}

pthreadpool_t Threads::pool() {
  if (count_ <= 1) return nullptr;
  Started* known = started_;
  const pid_t process = getpid();
  if (known != nullptr && known->process == process) return known->pool;
  auto own = std::make_unique<Started>(Started{process, pthreadpool_create(count_)});
  put_to_sleep(own->pool);
  if (started_.compare_exchange_strong(known, own.get())) return own.release()->pool;
  pthreadpool_destroy(own->pool);
  return known->pool;
}

CrowdWatch::Clock::duration CrowdWatch::time_on_core() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

}  // namespace ferrule::xnnpack
