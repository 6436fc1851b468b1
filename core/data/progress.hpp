// Tells the application how far long work has come.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <utility>

namespace ferrule::core {

/// While it exists, work on its thread reports to the handler, which must outlive it. Null silences an outer scope.
class ProgressScope {
 public:
  using Handler = std::function<void(std::string_view stage, size_t done, size_t total)>;

  explicit ProgressScope(const Handler* handler) : outer_(std::exchange(current, handler)) {}
  ProgressScope(const ProgressScope&) = delete;
  ProgressScope& operator=(const ProgressScope&) = delete;
  ~ProgressScope() { current = outer_; }

  /// A total of 0 means that it is not known.
  static void report(std::string_view stage, size_t done = 0, size_t total = 0) {
    if (current != nullptr) (*current)(stage, done, total);
  }

 private:
  static inline thread_local const Handler* current = nullptr;

  const Handler* outer_;
};

}  // namespace ferrule::core
