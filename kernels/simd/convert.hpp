// Between float32 and the other dtypes, on the calling thread. Each rounds as PyTorch's casts do.
#pragma once

#include <cstdint>

#include "ferrule/dtype.hpp"

namespace ferrule::kernels::simd {

constexpr bool is_16_bit_float(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

void to_floats(DType dtype, const void* input, int64_t count, float* output);
void from_floats(DType dtype, const float* input, int64_t count, void* output);

/// Rounds each number to the nearest that a 16-bit float of this dtype holds.
void round_to(DType dtype, float* numbers, int64_t count);

}  // namespace ferrule::kernels::simd
