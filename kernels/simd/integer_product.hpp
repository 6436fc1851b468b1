// Matrix products of int16 numbers, summed in int32. An int8 less its zero point fits, and no sum of two saturates.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/simd/product.hpp"

namespace ferrule::kernels::simd {

/// The right side is as for `pack`. Its depth is made of segments of this length.
size_t packed_integer_size(const TensorView& right, int64_t segment_length);
void pack_integers(plugin::Host host, const TensorView& right, int64_t segment_length, int16_t* packed);

/// Subtracts the zero point from int8 or uint8 numbers, on the calling thread.
void widen(DType dtype, const void* input, int64_t count, int16_t zero_point, int16_t* output);

/// Sums of up to so many products of int8 or uint8 numbers, each less its zero point, cannot wrap.
inline constexpr int64_t kMostExactDepth = INT32_MAX / (255 * 255);

/// Turns sums into int8 or uint8 numbers: round(sum * scale + offset), within the range. Both lists have one number for
/// each column of each group, and a panel's worth of padding.
struct Requantization {
  std::vector<float> scales;
  std::vector<float> offsets;
  float minimum;
  float maximum;
};

/// Some rows against one panel: see Strip. It has one of the two outputs, which starts at its corner.
struct IntegerStrip {
  const int16_t* left;
  const int64_t* rows;
  int64_t height;
  std::span<const int64_t> steps;  ///< to each pair
  const int16_t* panel;
  int64_t first_column;  ///< counted through all groups
  int64_t columns;
  int64_t output_stride;
  const int32_t* bias = nullptr;
  int32_t* sums = nullptr;
  const Requantization* requantization = nullptr;
  uint8_t* bytes = nullptr;
};

/// A product, planned for this CPU and the host's threads. It reads one element past a segment of odd length.
class IntegerMultiplier {
 public:
  IntegerMultiplier(plugin::Host host, const Product& product);

  /// The bias may be null. Sums wrap.
  void operator()(const int16_t* left, const int16_t* packed, const int32_t* bias, int32_t* output) const;
  void operator()(const int16_t* left, const int16_t* packed, const Requantization& requantization, void* output) const;

 private:
  template <class Finishing>
  void run(const int16_t* left, const int16_t* packed, const Finishing& finishing) const;

  plugin::Host host_;
  Product product_;
  std::vector<int64_t> steps_;
  int64_t workers_;
  Blocking blocking_;
};

}  // namespace ferrule::kernels::simd
