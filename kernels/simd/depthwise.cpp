#include "kernels/simd/depthwise.hpp"

#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/strided_loop.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

/// The taps along one axis that fall inside the input.
struct Taps {
  int64_t count;
  int64_t input_offset;
  int64_t input_step;
  int64_t weight_offset;
  int64_t weight_step;
};

Taps taps_at(const Window& window, int64_t position, const TensorView& input, const TensorView& weight, int64_t dim) {
  const int64_t start = position * window.stride - window.padding;
  const int64_t size = input.shape[dim];
  int64_t first = 0;
  int64_t end = weight.shape[dim];
  if (start < 0) first = divide_up(-start, window.dilation);
  if (start + (end - 1) * window.dilation >= size) end = divide_up(std::max<int64_t>(size - start, 0), window.dilation);
  return {end - first, (start + first * window.dilation) * input.strides[dim], window.dilation * input.strides[dim],
          first * weight.strides[dim], weight.strides[dim]};
}

struct Pixel {
  Taps rows;
  Taps columns;
  const float* input;
  const float* weight;
  const float* bias;
  const float* residual;
  float* output;
};

/// Works on `Width` vectors of channels at once, so that their chains of dependent instructions overlap.
template <int64_t Width>
HWY_INLINE void convolve_channels(const Pixel& pixel, int64_t channel, int64_t count) {
  std::array<Vector, Width> sums;
#pragma GCC unroll 4
  for (int64_t part = 0; part < Width; ++part) {
    const int64_t at = channel + part * kLanes;
    sums[part] = pixel.bias != nullptr ? load(pixel.bias + at, count) : splat(0);
    if (pixel.residual != nullptr) sums[part] = sums[part] + load(pixel.residual + at, count);
  }
  for (int64_t row = 0; row < pixel.rows.count; ++row) {
    int64_t from = channel + pixel.rows.input_offset + row * pixel.rows.input_step + pixel.columns.input_offset;
    int64_t tap = channel + pixel.rows.weight_offset + row * pixel.rows.weight_step + pixel.columns.weight_offset;
    for (int64_t column = 0; column < pixel.columns.count;
         ++column, from += pixel.columns.input_step, tap += pixel.columns.weight_step) {
#pragma GCC unroll 4
      for (int64_t part = 0; part < Width; ++part) {
        sums[part] = hn::MulAdd(load(pixel.input + from + part * kLanes, count),
                                load(pixel.weight + tap + part * kLanes, count), sums[part]);
      }
    }
  }
#pragma GCC unroll 4
  for (int64_t part = 0; part < Width; ++part) store(sums[part], pixel.output + channel + part * kLanes, count);
}

void convolve_row(const Convolution& convolution, const TensorView& input, const TensorView& weight,
                  const Finish& finish, const TensorView& output, int64_t image, int64_t row) {
  constexpr int64_t kWidth = 4;
  const int64_t channels = input.shape[1];
  const int64_t start = image * output.strides[0] + row * output.strides[2];
  Pixel pixel{taps_at(convolution.axes[0], row, input, weight, 2),
              {},
              input.first<float>() + image * input.strides[0],
              weight.first<float>(),
              finish.bias,
              nullptr,
              nullptr};
  for (int64_t column = 0; column < output.shape[3]; ++column) {
    pixel.columns = taps_at(convolution.axes[1], column, input, weight, 3);
    pixel.output = output.first<float>() + start + column * channels;
    if (finish.residual != nullptr) pixel.residual = finish.residual + start + column * channels;
    int64_t at = 0;
    for (; at + kWidth * kLanes <= channels; at += kWidth * kLanes) convolve_channels<kWidth>(pixel, at, kLanes);
    for (; at < channels; at += kLanes) convolve_channels<1>(pixel, at, channels - at);
  }
  float* results = output.first<float>() + start;
  if (finish.activation) apply(*finish.activation, results, results, output.shape[3] * channels);
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(convolve_row);

void convolve_depthwise(plugin::Host host, const Convolution& convolution, const TensorView& input,
                        const TensorView& weight, const Finish& finish, const TensorView& output) {
  const int64_t height = output.shape[2];
  host.parallel_for(
      output.shape[0] * height, grain_for(output.shape[3] * weight.element_count()), [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          HWY_DYNAMIC_DISPATCH(convolve_row)(convolution, input, weight, finish, output, row / height, row % height);
        }
      });
}

}  // namespace ferrule::kernels::simd
#endif
