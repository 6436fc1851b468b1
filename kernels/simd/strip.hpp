// The float32 multiplication that products, convolutions and attention all come down to.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "ferrule/plugin/epilogue.hpp"
#include "kernels/simd/strided_loop.hpp"

namespace ferrule::kernels::simd {

/// The floats in a vector on this CPU.
int64_t lane_count();

/// What one core needs for so many multiply-adds at best: it starts two vectors of them in a cycle.
inline double cycles_for(double multiply_adds) { return multiply_adds / static_cast<double>(2 * lane_count()); }

/// The channels of a pixel in the padding, for a kernel that reads pixels through pointers.
inline constexpr int64_t kLargestPixel = 8192;
inline const float* zero_pixel() {
  alignas(64) static std::array<float, kLargestPixel> zeros{};  // Not const, so that it takes no room in the file.
  return zeros.data();
}

/// How the columns of a right side are cut for packing: into panels of two vectors, of which the last takes in a third
/// that is left over. Each panel is [depth, width], padded with zeros.
struct Panels {
  explicit Panels(int64_t column_count) : columns(column_count) {}

  int64_t columns;
  int64_t lanes = lane_count();
  int64_t padded = divide_up(columns, lanes) * lanes;
  int64_t count = std::max<int64_t>(padded / lanes / 2, 1);

  int64_t first(int64_t panel) const { return panel < count ? 2 * lanes * panel : padded; }
  int64_t width(int64_t panel) const { return first(panel + 1) - first(panel); }
  /// Without the padding.
  int64_t columns_of(int64_t panel, int64_t end) const { return std::min(first(end), columns) - first(panel); }
};

/// output = activation(sum + bias + residual) * gate
struct Finish {
  const float* bias = nullptr;      ///< one for each column of each group
  const float* residual = nullptr;  ///< laid out as the output, whose buffer it may be
  std::optional<plugin::Activation> activation;
  const float* gate = nullptr;  ///< only for matrix products; laid out as the output, in another buffer

  /// For the part of the output that starts at this column and element.
  Finish from(int64_t column, int64_t element) const {
    return {bias != nullptr ? bias + column : nullptr, residual != nullptr ? residual + element : nullptr, activation,
            gate != nullptr ? gate + element : nullptr};
  }
};

/// Of a strip that has an activation.
inline constexpr int64_t kMostStripRows = 192;

/// Some rows of a left side against one panel. The left side is read through two tables, so it may lie in any way.
struct Strip {
  const float* left;
  const int64_t* rows;  ///< where each starts
  int64_t height;
  const int64_t* steps;  ///< from the start of a row to each of its elements
  int64_t depth;
  const float* panel;
  int64_t columns;
  Finish finish;
  float* output;
  int64_t output_stride;
  const float* next_panel;  ///< to bring into the cache meanwhile; any address will do
};

void multiply(const Strip& strip);

/// Multiplies some rows of an output by those of a gate.
void apply_gate(const float* gate, float* output, int64_t columns, int64_t height, int64_t stride);

}  // namespace ferrule::kernels::simd
