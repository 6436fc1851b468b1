#pragma once

#include "ferrule/plugin/host.hpp"
#include "kernels/tensor_view.hpp"
#include "kernels/window.hpp"

namespace ferrule::kernels::simd {

/// Both views are float32 and channels-last.
void pool(plugin::Host host, const Pooling& pooling, const TensorView& input, const TensorView& output);

/// A max pool of channels-last int8 or uint8 numbers, whose results are kept within a range.
void pool_largest_bytes(plugin::Host host, const Pooling& pooling, const TensorView& input, int64_t minimum,
                        int64_t maximum, const TensorView& output);

}  // namespace ferrule::kernels::simd
