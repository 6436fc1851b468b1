#pragma once

#include <atomic>
#include <future>
#include <utility>

#include "core/data/interrupt.hpp"

namespace ferrule::host {

/// Work on another thread. Waiting for it can be interrupted, and it is itself interrupted once nobody wants its
/// result.
template <class Result>
class BackgroundJob {
 public:
  explicit BackgroundJob(std::function<Result()> work)
      : result_(std::async(std::launch::async, [this, work = std::move(work)] {
          const std::function<void()> check = [this] {
            if (is_abandoned_) throw std::exception();
          };
          const core::InterruptScope scope(check);
          return work();
        })) {}
  BackgroundJob(const BackgroundJob&) = delete;
  BackgroundJob& operator=(const BackgroundJob&) = delete;
  /// Waits for the thread to end.
  ~BackgroundJob() { is_abandoned_ = true; }

  Result get() {
    while (result_.wait_for(core::kInterruptInterval) != std::future_status::ready) core::check_interrupt();
    return result_.get();
  }

 private:
  std::atomic<bool> is_abandoned_ = false;
  std::future<Result> result_;
};

}  // namespace ferrule::host
