#include "interpreter.hpp"

#include <nanobind/nanobind.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>

#include "ferrule/ferrule.hpp"

namespace ferrule::python {
namespace {

namespace nb = nanobind;

/// Python handles signals only on this thread.
unsigned long main_thread = 0;

/// Like nanobind's guard, but it also survives the end of the interpreter.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // At exit, Python ends a daemon thread here by unwinding it, which would abort the process.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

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
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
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
  if (fork_hooks > 0 && --fork_hooks == 0) resume_compiling();
}

}  // namespace

void watch_interpreter() {
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  // The last hook to be registered runs first. This one must run before `logging` takes its lock for the fork.
  nb::module_::import_("logging");
  const auto finish_in_child = [] {
    main_thread = PyThread_get_thread_ident();
    finish_fork();
  };
  nb::module_::import_("os").attr("register_at_fork")(nb::arg("before") = nb::cpp_function(prepare_fork),
                                                      nb::arg("after_in_parent") = nb::cpp_function(finish_fork),
                                                      nb::arg("after_in_child") = nb::cpp_function(finish_in_child));
  // Extensions, `subprocess` among them, may fork without running Python's hooks.
  pthread_atfork(prepare_fork, finish_fork, finish_fork);
}

void do_without_gil(const std::function<void()>& work) {
  const bool handles_signals = PyThread_get_thread_ident() == main_thread;
  const ReleasedGil released;
  if (!handles_signals) return work();
  interruptibly(SignalCheck(), work);
}

}  // namespace ferrule::python
