#include "interpreter.hpp"

#include <nanobind/nanobind.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <thread>

#include "ferrule/ferrule.hpp"

namespace ferrule::python {
namespace {

namespace nb = nanobind;

/// Python handles signals only on this thread.
unsigned long main_thread = 0;

/// The threads that have given up the GIL to work in Ferrule, and are still working.
std::atomic<int> working_threads = 0;
std::atomic<bool> is_exiting = false;

/// At exit, Python ends a daemon thread that asks for the GIL by unwinding it, and that would abort the process.
[[noreturn]] void sleep_until_exit() {
  while (true) pause();
}

/// Like nanobind's guard, but it also survives the end of the interpreter.
class ReleasedGil {
 public:
  ReleasedGil() {
    ++working_threads;
    state_ = PyEval_SaveThread();
  }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() {
    --working_threads;
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      sleep_until_exit();
    }
  }

 private:
  PyThreadState* state_;
};

void check_for_exit() {
  if (is_exiting) throw std::exception();
}

/// The libraries' static objects are about to be destroyed, so daemon threads must stop using them. One that is stuck
/// does not hold up the exit.
void stop_daemon_threads() {
  is_exiting = true;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (working_threads > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

/// Runs Python's signal handlers now and then, and throws what they raise.
class SignalCheck {
 public:
  void operator()() {
    const std::chrono::nanoseconds start = now();
    if (start < next_) return;
    const nb::gil_scoped_acquire acquired;
    // A busy thread keeps the GIL for milliseconds, and waiting for it should take at most a fiftieth of the time.
    next_ = now() + std::clamp<std::chrono::nanoseconds>(50 * (now() - start), kShortestGap, kLongestGap);
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }

 private:
  static constexpr std::chrono::milliseconds kShortestGap{20};
  static constexpr std::chrono::milliseconds kLongestGap{250};

  /// This is read before every step of a model, and the coarse clock is several times cheaper than the exact one.
  static std::chrono::nanoseconds now() {
    timespec time{};
#ifdef __APPLE__
    clock_gettime(CLOCK_MONOTONIC_RAW_APPROX, &time);
#else
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
#endif
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  std::chrono::nanoseconds next_ = now() + kShortestGap;
};

/// How many hooks have prepared the fork that this thread is making.
thread_local int fork_hooks = 0;

/// A fork waits for the threads that are compiling, and they need the GIL to log.
void prepare_fork() {
  if (fork_hooks++ > 0) return;
  std::optional<ReleasedGil> released;
  if (Py_IsInitialized() != 0 && PyGILState_Check() != 0) released.emplace();
  pause_compiling();
}

void finish_fork() {
  // The module may have been imported after the first hooks of this fork ran.
  if (fork_hooks == 0) return;
  if (--fork_hooks == 0) resume_compiling();
}

}  // namespace

void watch_interpreter() {
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  // The last hook to be registered runs first. This one must run before `logging` takes its lock for the fork.
  nb::module_::import_("logging");
  const auto finish_in_child = [] {
    main_thread = PyThread_get_thread_ident();
    working_threads = 0;
    finish_fork();
  };
  nb::module_::import_("os").attr("register_at_fork")(nb::arg("before") = nb::cpp_function(prepare_fork),
                                                      nb::arg("after_in_parent") = nb::cpp_function(finish_fork),
                                                      nb::arg("after_in_child") = nb::cpp_function(finish_in_child));
  // Extensions, `subprocess` among them, may fork without running Python's hooks.
  pthread_atfork(prepare_fork, finish_fork, finish_fork);
  Py_AtExit(stop_daemon_threads);
}

void do_without_gil(const std::function<void()>& work) {
  const bool handles_signals = PyThread_get_thread_ident() == main_thread;
  const ReleasedGil released;
  interruptibly(handles_signals ? std::function<void()>(SignalCheck()) : check_for_exit, work);
}

void with_gil(const std::function<void()>& work) {
  if (Py_IsInitialized() == 0) return;
  try {
    const PyGILState_STATE state = PyGILState_Ensure();
    work();
    PyGILState_Release(state);
  } catch (...) {
    --working_threads;
    sleep_until_exit();
  }
}

}  // namespace ferrule::python
