#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <random>
#include <utility>
#include <vector>

namespace ferrule::conformance {

/// Every decision that makes a case, as a list of small numbers. Replaying the list makes the same case, and a lower
/// number always means a simpler decision, so a failure is shrunk by lowering numbers, whatever the operator.
class Choices {
 public:
  explicit Choices(std::mt19937_64& random) : random_(&random) {}
  /// Only the choices after the first are random.
  Choices(int64_t first, std::mt19937_64& random) : random_(&random), recorded_{first} {}
  /// Past the end of the list, every choice is 0.
  explicit Choices(std::vector<int64_t> recorded) : recorded_(std::move(recorded)) {}

  const std::vector<int64_t>& made() const { return made_; }

  int64_t below(int64_t limit) {
    // Not a standard distribution, whose results differ between libraries.
    int64_t choice = made_.size() < recorded_.size() ? recorded_[made_.size()] : 0;
    if (random_ != nullptr && made_.size() >= recorded_.size())
      choice = static_cast<int64_t>((*random_)() % static_cast<uint64_t>(limit));
    return made_.emplace_back(std::clamp<int64_t>(choice, 0, limit - 1));
  }

  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool one_in(int64_t count) { return below(count) == count - 1; }
  bool flag() { return one_in(2); }

  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

 private:
  std::mt19937_64* random_ = nullptr;
  std::vector<int64_t> recorded_;
  std::vector<int64_t> made_;
};

}  // namespace ferrule::conformance
