// Long work beside the interpreter: the GIL, signals, forks and the exit.
#pragma once

#include <functional>
#include <optional>
#include <type_traits>

namespace ferrule::python {

/// Call it once, when the module is imported.
void watch_interpreter();

/// Does the work without the GIL. On the main thread, Python's signal handlers run meanwhile, and what they raise
/// stops the work. Every function of Ferrule's that a fork waits for must be called through this.
void do_without_gil(const std::function<void()>& work);

/// From any thread. The work must not throw, and is dropped if the interpreter is exiting.
void with_gil(const std::function<void()>& work);

template <class Body>
auto without_gil(const Body& body) {
  if constexpr (std::is_void_v<decltype(body())>) {
    do_without_gil(std::cref(body));
  } else {
    std::optional<decltype(body())> result;
    do_without_gil([&] { result.emplace(body()); });
    return std::move(*result);  // NOLINT(bugprone-unchecked-optional-access): the work has set it or thrown
  }
}

}  // namespace ferrule::python
