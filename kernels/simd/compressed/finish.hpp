// What turns the sums of a compressed strip into a layer's result, on the calling thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/simd/strip.hpp"

namespace ferrule::kernels::simd {

/// Turns int32 sums into int8 or uint8 numbers: round(sum * scale) + zero point, within the range.
struct Requantization {
  struct Range {
    float zero_point;
    float minimum;
    float maximum;
  };

  /// A residual that is added to those numbers, with the rounding of a node of its own.
  struct Addition {
    DType dtype;
    float zero_point;
    float scale;      ///< the residual's, as a share of the result's
    float own_scale;  ///< the layer's, likewise
    Range result;
  };

  /// Both have one number for each column of each group, and a strip's worth of padding.
  std::vector<int32_t> starts;
  std::vector<float> scales;
  Range range;
  std::optional<Addition> addition{};
};

/// The sums of a strip, and their place in the output.
struct StripSums {
  void* sums;  ///< may be read up to a vector past the end
  int64_t sum_stride;
  int64_t height;
  int64_t first_column;  ///< counted through all groups
  int64_t columns;
  int64_t output_stride;
  bool are_floats = false;  ///< for `requantize`, which otherwise takes int32
};

/// The residual and the output start at the strip's corner.
void requantize(const StripSums& strip, const Requantization& change, const std::byte* residual, std::byte* output);

/// The same for whole rows of `channels`, which lie side by side in all three.
void requantize_rows(void* sums, bool are_floats, int64_t rows, int64_t channels, const Requantization& change,
                     const std::byte* residual, std::byte* output);

/// Multiplies float sums by a scale for each row, if there are any, and finishes them. Spoils the sums.
void finish_floats(const StripSums& strip, const float* row_scales, const Finish& finish, float* output);

}  // namespace ferrule::kernels::simd
