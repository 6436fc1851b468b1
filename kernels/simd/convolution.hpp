// A convolution as a product whose rows are windows of the input.
#pragma once

#include "kernels/simd/product.hpp"
#include "kernels/window.hpp"

namespace ferrule::kernels::simd {

/// The image has its padding in place. The output is channels-last.
Product product_of(const Convolution& convolution, const TensorView& image, const TensorView& weight,
                   const TensorView& output);

/// The right side of that product: [outputs, inputs, taps...] as [groups, outputs of a group, taps..., inputs].
TensorView filters_of(const Convolution& convolution, const TensorView& weight);

}  // namespace ferrule::kernels::simd
