// Lets an application stop long work. Loops call check_interrupt(), which throws whatever the application's check does.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "ferrule/error.hpp"

namespace ferrule::core {

/// How long a waiting thread goes without looking for an interrupt.
inline constexpr std::chrono::milliseconds kInterruptInterval(10);

/// While it exists, work on its thread calls the check. That stops the work by throwing anything but an Error, which
/// the compiler might take for one backend's failure. Scopes nest, and all their checks are called.
class InterruptScope {
 public:
  /// The check must outlive the scope.
  explicit InterruptScope(const std::function<void()>& check)
      : check_(&check), outer_(std::exchange(innermost, this)) {}
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope() { innermost = outer_; }

  /// What one of this thread's checks throws now or has thrown before, if anything.
  static std::exception_ptr poll() noexcept {
    InterruptScope* const first = std::exchange(innermost, nullptr);  // Work that a check starts is not checked.
    std::exception_ptr thrown;
    for (InterruptScope* scope = first; scope != nullptr && !thrown; scope = scope->outer_) thrown = scope->ask();
    innermost = first;
    return thrown;
  }

  static bool is_active() { return innermost != nullptr; }

 private:
  const std::exception_ptr& ask() noexcept {
    try {
      if (!thrown_) (*check_)();
    } catch (...) {
      thrown_ = std::current_exception();
    }
    return thrown_;
  }

  static inline thread_local InterruptScope* innermost = nullptr;

  const std::function<void()>* check_;
  InterruptScope* outer_;
  std::exception_ptr thrown_;
};

/// Must not be called where the exception would pass through a plugin.
inline void check_interrupt() {
  if (!InterruptScope::is_active()) return;
  if (const std::exception_ptr thrown = InterruptScope::poll()) std::rethrow_exception(thrown);
}

/// For a lock that is held during long work: a thread that waits for it can be interrupted.
class InterruptibleMutex {
 public:
  void lock() {
    // An interrupt check or a log handler runs the application's code in the middle of that work.
    if (owner_ == std::this_thread::get_id()) throw Error("a handler cannot use the model that it interrupted");
    while (!mutex_.try_lock_until(std::chrono::system_clock::now() + kInterruptInterval)) check_interrupt();
    owner_ = std::this_thread::get_id();
  }

  void unlock() {
    owner_ = std::thread::id();
    mutex_.unlock();
  }

 private:
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> owner_;
};

}  // namespace ferrule::core
