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

struct Normalization {
  int64_t length;
  float epsilon;
  bool centres;         ///< as a layer norm does, and an RMS norm does not
  const float* weight;  ///< may be null, as may the bias
  const float* bias;
};

// These two treat each of `rows` rows by itself, and can work in place.
void softmax(plugin::Host host, bool is_log, int64_t rows, int64_t length, const float* input, float* output);
void normalize(plugin::Host host, const Normalization& norm, int64_t rows, const float* input, float* output);

}  // namespace ferrule::kernels::simd
