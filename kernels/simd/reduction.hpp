// Float32 kernels that reduce along one stretch of memory.
#pragma once

#include <cstdint>

#include "ferrule/plugin/host.hpp"

namespace ferrule::kernels::simd {

enum class Reduction : uint8_t { kSum, kMean, kMaximum, kMinimum };

/// From [outer, length, inner] to [outer, inner].
struct ReductionShape {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

void reduce(plugin::Host host, Reduction reduction, const ReductionShape& shape, const float* input, float* output);

// These two treat each of `rows` rows by itself, and can work in place.
void softmax(plugin::Host host, bool is_log, int64_t rows, int64_t length, const float* input, float* output);
/// The weight and the bias may be null.
void layer_norm(plugin::Host host, int64_t rows, int64_t length, float epsilon, const float* input, const float* weight,
                const float* bias, float* output);

}  // namespace ferrule::kernels::simd
