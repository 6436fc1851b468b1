// Matrix products of int16 numbers, summed in int32. An int8 less its zero point fits, and no sum of two saturates.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/simd/product.hpp"

namespace ferrule::kernels::simd {

/// The right side is as for `pack`. Its depth is made of segments of this length.
size_t packed_integer_size(const TensorView& right, int64_t segment_length);
void pack_integers(plugin::Host host, const TensorView& right, int64_t segment_length, int16_t* packed);

/// Some rows against one panel: see Strip. The sums start at its corner.
struct IntegerStrip {
  const int16_t* left;
  const int64_t* rows;
  int64_t height;
  std::span<const int64_t> steps;  ///< to each pair
  const int16_t* panel;
  int64_t first_column;  ///< counted through all groups
  int64_t columns;
  int64_t output_stride;
  const int32_t* bias;
  int32_t* sums;
};

/// A product, planned for this CPU and the host's threads. It reads one element past a segment of odd length.
class IntegerMultiplier {
 public:
  IntegerMultiplier(plugin::Host host, const Product& product);

  /// The bias may be null. Sums wrap.
  void operator()(const int16_t* left, const int16_t* packed, const int32_t* bias, int32_t* output) const;

 private:
  plugin::Host host_;
  Product product_;
  std::vector<int64_t> steps_;
  int64_t workers_;
  Blocking blocking_;
};

}  // namespace ferrule::kernels::simd
