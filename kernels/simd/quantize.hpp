// Between float32 and int8, uint8 or int16, with one scale. Both work on the calling thread.
#pragma once

#include <cstdint>

#include "ferrule/dtype.hpp"
#include "ferrule/quantization.hpp"

namespace ferrule::kernels::simd {

void quantize(const Quantization& quantization, const float* input, DType dtype, void* output, int64_t count);
void dequantize(const Quantization& quantization, DType dtype, const void* input, float* output, int64_t count);

}  // namespace ferrule::kernels::simd
