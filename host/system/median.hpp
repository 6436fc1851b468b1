#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace ferrule {

inline double median_of(std::vector<double> numbers) {
  std::ranges::sort(numbers);
  return std::midpoint(numbers[(numbers.size() - 1) / 2], numbers[numbers.size() / 2]);
}

}  // namespace ferrule
