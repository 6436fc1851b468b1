#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace ferrule {

/// See FerruleQuantization. The functions are for one pair per tensor, and round just as PyTorch does.
struct Quantization {
  int32_t axis = -1;
  std::vector<double> scales;
  std::vector<int64_t> zero_points;
  int64_t minimum = 0;
  int64_t maximum = 0;

  double scale() const { return scales.front(); }
  int64_t zero_point() const { return zero_points.front(); }

  float dequantize(int64_t stored) const {
    return static_cast<float>(stored - zero_point()) * static_cast<float>(scale());
  }

  /// NaN gives the stored integer nearest to 0.
  int64_t quantize(double real) const {
    const double steps = std::nearbyint(static_cast<float>(real) * static_cast<float>(1 / scale()));
    const double stored = std::isnan(steps) ? 0 : steps + static_cast<double>(zero_point());
    return static_cast<int64_t>(std::clamp(stored, static_cast<double>(minimum), static_cast<double>(maximum)));
  }

  /// Whether a stored integer stands for the same number in both.
  bool means_the_same_as(const Quantization& other) const {
    return axis == other.axis && scales == other.scales && zero_points == other.zero_points;
  }

  bool operator==(const Quantization&) const = default;
};

}  // namespace ferrule
