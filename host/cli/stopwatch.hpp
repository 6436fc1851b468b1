#pragma once

#include <algorithm>
#include <chrono>
#include <numeric>
#include <vector>

namespace ferrule::cli {

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

inline double median_of(std::vector<double> times) {
  std::ranges::sort(times);
  return std::midpoint(times[(times.size() - 1) / 2], times[times.size() / 2]);
}

}  // namespace ferrule::cli
