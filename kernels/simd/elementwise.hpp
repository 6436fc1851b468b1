// Element-wise float32 kernels. An output may be the very buffer of an input of its shape.
#pragma once

#include <cstdint>
#include <string>

#include "ferrule/plugin/epilogue.hpp"
#include "ferrule/plugin/host.hpp"
#include "kernels/simd/strided_loop.hpp"

namespace ferrule::kernels::simd {

enum class Unary : uint8_t { kAbs, kNeg, kCeil, kFloor, kRound, kTrunc, kErf, kExp, kSqrt, kRsqrt, kReciprocal };
enum class Binary : uint8_t { kAdd, kSubtract, kMultiply, kDivide, kMaximum, kMinimum };

// These two work on the calling thread.
void apply(Unary function, const float* input, float* output, int64_t count);
void apply(const plugin::Activation& function, const float* input, float* output, int64_t count);

/// The loop is over the output, which must be dense, then the left and the right side.
void apply(plugin::Host host, Binary function, const StridedLoop<3>& loop, const float* left, const float* right,
           float* output);

/// Only some elements, on the calling thread.
void apply(Binary function, const StridedLoop<3>& loop, int64_t begin, int64_t end, const float* left,
           const float* right, float* output);

/// The instruction set that the kernels use on this CPU.
std::string instruction_set();

}  // namespace ferrule::kernels::simd
