// The threads that all programs of a process share.
//
// It has three goals. Handing over work takes well under a microsecond, as a small model does so hundreds of times in a
// call. No thread waits for one that has not started, or spins for long, so a crowded machine loses little. And a child
// forked at any moment can use it. OpenMP and pthreadpool wait for every thread of a team, spinning, and oneTBB must be
// shut down before a fork.
#pragma once

#include <cstdint>

namespace ferrule::host {

struct ParallelJob {
  int64_t count;
  int64_t ranges;  ///< into which [0, count) is split evenly
  void (*task)(void* user, int64_t begin, int64_t end, uint32_t range);
  void* user;

  void run(int64_t range) const {
    task(user, count * range / ranges, count * (range + 1) / ranges, static_cast<uint32_t>(range));
  }
};

/// Runs each range once, and returns when all are done. The caller runs the first, and any that no thread is free for.
/// May be called from several threads at once, and from a task. The pool grows to fill `cores`, or the job's ranges.
void run_in_parallel(const ParallelJob& job, int cores);

}  // namespace ferrule::host
