#pragma once

#include <cstdint>

#include "ferrule/plugin/epilogue.hpp"

namespace ferrule::kernels::simd {

/// Works on the calling thread, on rows of `length` that are dense in the input and start `stride` apart in the output.
/// One row may be changed in place.
void activate(const plugin::Activation& activation, const float* input, float* output, int64_t length, int64_t rows = 1,
              int64_t stride = 0);

}  // namespace ferrule::kernels::simd
