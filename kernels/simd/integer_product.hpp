// Matrix products of int16 numbers, summed in int32. An int8 less its zero point fits, and no sum of two saturates.
#pragma once

#include <cstdint>

#include "kernels/simd/product.hpp"

namespace ferrule::kernels::simd {

/// The right side is as for `pack`. Its depth is made of segments of this length.
size_t packed_integer_size(const TensorView& right, int64_t segment_length);
void pack_integers(plugin::Host host, const TensorView& right, int64_t segment_length, int16_t* packed);

/// Reads one element past a segment of odd length. The bias may be null. Sums wrap.
void multiply(plugin::Host host, const Product& product, const int16_t* left, const int16_t* packed,
              const int32_t* bias, int32_t* output);

}  // namespace ferrule::kernels::simd
