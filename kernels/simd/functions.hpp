// Transcendental float32 functions on the calling thread, within a few units in the last place. An output may be the
// very buffer of an input.
#pragma once

#include <array>
#include <cstdint>

namespace ferrule::kernels::simd {

struct Curve {
  enum class Kind : uint8_t {
    kLog,
    kLog2,   ///< exact at the powers of 2
    kLog10,  ///< exact at the powers of 10
    kLog1p,
    kExpm1,
    kSin,
    kCos,
    kElu,       ///< x > 0 ? x * c : expm1(x * a) * b
    kSoftplus,  ///< x * a > b ? x : log1p(exp(x * a)) / a
    kMish,
  };

  Kind kind;
  std::array<float, 3> settings{};  ///< a, b and c
};

void apply(const Curve& curve, const float* input, float* output, int64_t count);
/// Exact where the result is a float32.
void raise(const float* bases, const float* exponents, float* output, int64_t count);
void angles_of(const float* ys, const float* xs, float* output, int64_t count);

}  // namespace ferrule::kernels::simd
