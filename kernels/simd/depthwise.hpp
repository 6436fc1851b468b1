// 2-D convolution with one filter for each channel, in float32. Images are channels-last, and the weight is [height,
// width, channels].
#pragma once

#include <array>

#include "ferrule/plugin/host.hpp"
#include "kernels/simd/sharing.hpp"
#include "kernels/simd/strip.hpp"
#include "kernels/window.hpp"

namespace ferrule::kernels::simd {

struct Depthwise {
  struct Axis : Window {
    int64_t taps;
    int64_t input;
    int64_t output;

    int64_t span() const { return (taps - 1) * dilation + 1; }
  };

  /// Only the views' shapes count.
  Depthwise(const Convolution& convolution, const TensorView& input, const TensorView& weight, const TensorView& output)
      : images(input.shape[0]),
        channels(input.shape[1]),
        rows{convolution.axes[0], weight.shape[2], input.shape[2], output.shape[2]},
        columns{convolution.axes[1], weight.shape[3], input.shape[3], output.shape[3]} {}

  int64_t input_row_size() const { return columns.input * channels; }
  int64_t output_row_size() const { return columns.output * channels; }
  double cycles() const;

  /// The residual must not be the output's buffer.
  void convolve(plugin::Host host, const float* input, const float* weight, const Finish& finish, float* output) const;

  /// One row of one image, on the calling thread. The input holds `held` rows, each at its number modulo that.
  void convolve_row(int64_t row, const float* input, int64_t held, const float* weight, const Finish& finish,
                    float* output) const;

  int64_t images;
  int64_t channels;
  Axis rows;
  Axis columns;
};

/// A depthwise convolution whose input is made row by row as it is needed, and whose output is used up likewise, so
/// that neither leaves the cache.
class SlidingDepthwise {
 public:
  static constexpr int64_t kLargestSpan = 16;

  /// `cycles` is all the work, that of the neighbours included.
  SlidingDepthwise(plugin::Host host, const Depthwise& depthwise, double cycles)
      : host_(host), depthwise_(depthwise), workers_(workers_for(host, cycles)) {}

  size_t scratch_floats() const { return static_cast<size_t>(workers_ * floats_for_each()); }

  /// `make(row, to)` writes an input row, and `use(row, from)` gets an output row, which it may change. Rows are
  /// numbered through all the images. Where there is an `output`, the rows go there and not to scratch memory.
  template <class Make, class Use>
  void operator()(const float* weight, const Finish& finish, float* scratch, float* output, const Make& make,
                  const Use& use) const {
    const Depthwise::Axis& rows = depthwise_.rows;
    share(host_, workers_, depthwise_.images * rows.output, [&](Share& items) {
      float* const ring = scratch + items.worker() * floats_for_each();
      float* const spare = ring + rows.span() * depthwise_.input_row_size();
      std::array<int64_t, kLargestSpan> held{};
      held.fill(-1);
      while (const std::optional<int64_t> item = items.next()) {
        const int64_t top = *item % rows.output * rows.stride - rows.padding;
        for (int64_t row = top; row < std::min(top + rows.span(), rows.input); row += rows.dilation) {
          const int64_t number = *item / rows.output * rows.input + row;
          if (row >= 0 && std::exchange(held[row % rows.span()], number) != number)
            make(number, ring + row % rows.span() * depthwise_.input_row_size());
        }
        float* const result = output != nullptr ? output + *item * depthwise_.output_row_size() : spare;
        depthwise_.convolve_row(*item % rows.output, ring, rows.span(), weight,
                                finish.from(0, *item * depthwise_.output_row_size()), result);
        use(*item, result);
      }
    });
  }

 private:
  int64_t floats_for_each() const {
    return in_whole_lines(depthwise_.rows.span() * depthwise_.input_row_size() + depthwise_.output_row_size());
  }

  plugin::Host host_;
  Depthwise depthwise_;
  int64_t workers_;
};

}  // namespace ferrule::kernels::simd
