// A forked child has only the thread that forked, so a lock that another thread held stays locked there for ever.
// Compiling takes locks in the host, in the dynamic loader and in the plugins' libraries, and most of those cannot be
// repaired in a child. So fork() waits until no thread is compiling. It does not wait for calls, which take none.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "core/data/interrupt.hpp"
#include "host/backends/plugin_library.hpp"

namespace ferrule {

/// Counts the threads that a fork must wait for. It has only atomics, so that it has no lock to repair itself.
class ForkGate {
 public:
  /// Makes other threads' forks wait while it exists. Each function of the API that compiles, loads or takes a lock
  /// holds one. They nest, but a thread that such a function starts must not take one: it would wait behind a fork
  /// that waits for it.
  class Pass {
   public:
    Pass() {
      if (passes == 0 && host::PluginLibrary::has_new_library.exchange(false)) go_first();
      while (passes == 0 && !try_to_enter()) {
        core::check_interrupt();
        nap();
      }
      ++passes;
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() {
      if (--passes == 0) --threads_inside;
    }
  };

  /// Keeps other threads out, and waits for those inside. A thread that is inside itself, as when a plugin starts a
  /// compiler, does not wait, because two such would wait for each other.
  static void close() {
    ++own_closings;
    ++closings;
    while (passes == 0 && threads_inside > 0) nap();
  }

  static void open() {
    --own_closings;
    --closings;
  }

 private:
  static void nap() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

  /// fork() calls the newest handlers first. A plugin's library may have added one that takes a lock, as LLVM's OpenMP
  /// does, and a thread inside would wait for that lock while the fork waits for the thread.
  static int go_first() { return pthread_atfork(close, open, open_in_child); }

  static bool try_to_enter() {
    ++threads_inside;
    if (closings == own_closings) return true;
    --threads_inside;
    return false;
  }

  static void open_in_child() {
    threads_inside = passes > 0 ? 1 : 0;
    closings = own_closings;
    open();
  }

  static inline std::atomic<int> threads_inside = 0;
  static inline std::atomic<int> closings = 0;
  static inline thread_local int passes = 0;
  static inline thread_local int own_closings = 0;
  [[maybe_unused]] static inline const int handlers = go_first();
};

}  // namespace ferrule
