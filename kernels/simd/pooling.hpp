#pragma once

#include "ferrule/plugin/host.hpp"
#include "kernels/tensor_view.hpp"
#include "kernels/window.hpp"

namespace ferrule::kernels::simd {

/// Both views are float32 and channels-last.
void pool(plugin::Host host, const Pooling& pooling, const TensorView& input, const TensorView& output);

}  // namespace ferrule::kernels::simd
