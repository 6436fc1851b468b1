#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <optional>
#include <string>

#include "ferrule/ferrule.hpp"

namespace ferrule::presentation {

/// One line on stderr, which is erased at the end. Quick work shows nothing.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (is_shown_) (void)std::fputs("\x1b[K", stderr);
  }

  void show(std::string_view stage, size_t done, size_t total) {
    if (Clock::now() < next_) return;
    next_ = Clock::now() + std::chrono::milliseconds(100);
    is_shown_ = true;
    // The cursor goes back to the start, so that a warning replaces the line.
    const std::string count = total > 0 ? fmt::format(": {} of {}", done, total) : "";
    (void)std::fputs(fmt::format("\x1b[K{}{}\r", stage, count).c_str(), stderr);
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point next_ = Clock::now() + std::chrono::milliseconds(300);
  bool is_shown_ = false;
};

/// Returns what the work does. Its progress is shown only if stderr is a terminal.
template <class Work>
auto showing_progress(const Work& work) {
  if (isatty(STDERR_FILENO) == 0) return work();
  ProgressLine line;
  std::optional<decltype(work())> result;
  with_progress([&](std::string_view stage, size_t done, size_t total) { line.show(stage, done, total); },
                [&] { result.emplace(work()); });
  return std::move(result).value();  // NOLINT(bugprone-unchecked-optional-access): the work has run, or thrown
}

}  // namespace ferrule::presentation
