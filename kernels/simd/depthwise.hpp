#pragma once

#include "kernels/simd/product.hpp"
#include "kernels/window.hpp"

namespace ferrule::kernels::simd {

/// A 2-D convolution with one filter for each channel. The input and the output are float32 and channels-last, and
/// the weight, [channels, 1, height, width], has its channels innermost.
void convolve_depthwise(plugin::Host host, const Convolution& convolution, const TensorView& input,
                        const TensorView& weight, const Finish& finish, const TensorView& output);

}  // namespace ferrule::kernels::simd
