// Conversions of quantized numbers with one scale, on the calling thread.
#pragma once

#include <cstdint>

#include "ferrule/dtype.hpp"
#include "ferrule/quantization.hpp"

namespace ferrule::kernels::simd {

// These two are between float32 and int8, uint8 or int16.
void quantize(const Quantization& quantization, const float* input, DType dtype, void* output, int64_t count);
void dequantize(const Quantization& quantization, DType dtype, const void* input, float* output, int64_t count);

/// Quantizes rows to int8, each over its own range, as ferrule.round_rows does.
struct RowQuantizer {
  struct Choice {
    float scale;  ///< NaN if the row is not finite
    int8_t zero_point;
  };

  Choice operator()(const float* row, int8_t* output) const;

  int64_t length;
  float minimum;
  float maximum;
  float smallest_scale;
};

/// Subtracts the zero point from int8 or uint8 numbers.
void widen(DType dtype, const void* input, int64_t count, int16_t zero_point, int16_t* output);

/// With a mask of 0x80, turns int8 into uint8 that is larger by 128, or back.
void flip_bits(uint8_t mask, const void* input, int64_t count, void* output);

}  // namespace ferrule::kernels::simd
