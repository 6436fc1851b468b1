// Element-wise float32 kernels, on the calling thread. An output may be the very buffer of an input of its shape.
#pragma once

#include <cstdint>
#include <string>

#include "ferrule/plugin/epilogue.hpp"
#include "kernels/simd/strided_loop.hpp"

namespace ferrule::kernels::simd {

enum class Unary : uint8_t { kAbs, kNeg, kCeil, kFloor, kRound, kTrunc, kErf, kExp, kSqrt, kRsqrt, kReciprocal };
enum class Binary : uint8_t { kAdd, kSubtract, kMultiply, kDivide, kMaximum, kMinimum };

void apply(Unary function, const float* input, float* output, int64_t count);
void apply(const plugin::Activation& function, const float* input, float* output, int64_t count);

/// Some elements of a tensor, from `origin` on.
template <class T>
struct Part {
  T* numbers;
  int64_t origin = 0;
};

/// Works on the elements from `begin` to `end`. The loop is over the output, which must be dense, then the left and the
/// right side.
void apply(Binary function, const StridedLoop<3>& loop, int64_t begin, int64_t end, Part<const float> left,
           Part<const float> right, Part<float> output);

/// The instruction set that the kernels use on this CPU.
std::string instruction_set();

}  // namespace ferrule::kernels::simd
