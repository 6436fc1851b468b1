#include "host/backends/thread_pool.hpp"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <thread>
#include <vector>

namespace ferrule::host {
namespace {

template <class Body>
void in_parallel(int64_t count, int64_t ranges, Body body) {
  const auto task = [](void* user, int64_t begin, int64_t end, uint32_t range) {
    (*static_cast<Body*>(user))(begin, end, range);
  };
  run_in_parallel({count, ranges, task, &body}, 2);
}

bool covers_each_item_once(int64_t ranges) {
  std::vector<int> visits(100);
  in_parallel(100, ranges, [&](int64_t begin, int64_t end, uint32_t /*range*/) {
    for (int64_t at = begin; at < end; ++at) ++visits[at];
  });
  return std::ranges::count(visits, 1) == 100;
}

/// Returns only if another thread takes the second range.
void meet_a_worker() {
  std::latch both(2);
  in_parallel(2, 2, [&](int64_t /*begin*/, int64_t /*end*/, uint32_t /*range*/) { both.arrive_and_wait(); });
}

TEST(ThreadPool, ServesManyCallersAtOnceAndTasksThatCallItAgain) {
  std::atomic<int> failures;
  std::vector<std::jthread> callers;
  for (int64_t ranges = 2; ranges < 8; ++ranges) {
    callers.emplace_back([&failures, ranges] {
      for (int round = 0; round < 300; ++round) {
        in_parallel(ranges, ranges, [&](int64_t /*begin*/, int64_t /*end*/, uint32_t /*range*/) {
          failures += covers_each_item_once(3) ? 0 : 1;
        });
      }
    });
  }
  callers.clear();
  EXPECT_EQ(failures, 0);
}

TEST(ThreadPool, ACallerDoesTheWorkOfThreadsThatAreNotFree) {
  std::latch started(3);
  std::latch may_end(1);
  const std::jthread other([&] {
    in_parallel(2, 2, [&](int64_t /*begin*/, int64_t /*end*/, uint32_t /*range*/) {
      started.count_down();
      may_end.wait();
    });
  });
  started.arrive_and_wait();
  EXPECT_TRUE(covers_each_item_once(2));
  may_end.count_down();
}

TEST(ThreadPool, AForkedChildHasThreadsOfItsOwn) {
#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
  GTEST_SKIP() << "ThreadSanitizer allows no new threads after a fork";
#endif
#endif
  meet_a_worker();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    meet_a_worker();
    _exit(covers_each_item_once(4) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace ferrule::host
