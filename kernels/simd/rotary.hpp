#pragma once

#include <cstdint>

#include "ferrule/dtype.hpp"

namespace ferrule::kernels::simd {

/// The rotary embedding of one head, on the calling thread. All are floats of the dtype, `2 * half` long.
void rotate(DType dtype, const void* head, const void* cos, const void* sin, int64_t half, void* output);

}  // namespace ferrule::kernels::simd
