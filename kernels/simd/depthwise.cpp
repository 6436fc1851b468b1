#include "kernels/simd/depthwise.hpp"

#include "kernels/simd/activation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

/// The sums of so many pixels and a row of up to seven weights fit the registers of AVX2.
constexpr int64_t kPixels = 7;
constexpr int64_t kMostRows = 9;

/// The taps along one axis that fall inside the input.
struct Taps {
  int64_t first;
  int64_t count;
  int64_t position;  ///< of the first, in the input
};

Taps taps_at(const Depthwise::Axis& axis, int64_t output) {
  const int64_t start = output * axis.stride - axis.padding;
  const int64_t first = start < 0 ? divide_up(-start, axis.dilation) : 0;
  const int64_t end =
      start + axis.span() > axis.input ? divide_up(std::max<int64_t>(axis.input - start, 0), axis.dilation) : axis.taps;
  return {first, end - first, start + first * axis.dilation};
}

struct Row {
  const Depthwise& shape;
  Taps taps;
  const float* input;
  int64_t held;
  const float* weight;
  const Finish& finish;
  float* output;

  const float* input_at(int64_t tap) const {
    return input + (taps.position + tap * shape.rows.dilation) % held * shape.input_row_size();
  }
  const float* weight_at(int64_t tap) const {
    return weight + (taps.first + tap) * shape.columns.taps * shape.channels;
  }
};

/// For any window: adds one row of taps at a time to the output.
void convolve_plainly(const Row& row) {
  const Depthwise& shape = row.shape;
  const int64_t channels = shape.channels;
  for (int64_t column = 0; column < shape.columns.output; ++column) {
    const Taps across = taps_at(shape.columns, column);
    const Finish finish = row.finish.from(0, column * channels);
    float* const output = row.output + column * channels;
    for_each_vector(channels, [&](int64_t at, int64_t count) FERRULE_INLINE {
      const Vector bias = finish.bias != nullptr ? load(finish.bias + at, count) : splat(0);
      store(finish.residual != nullptr ? bias + load(finish.residual + at, count) : bias, output + at, count);
    });
    for (int64_t down = 0; down < row.taps.count && across.count > 0; ++down) {
      const float* const input = row.input_at(down) + across.position * channels;
      const float* const weight = row.weight_at(down) + across.first * channels;
      for_each_vector(
          channels, [=, step = shape.columns.dilation * channels](int64_t at, int64_t count) FERRULE_INLINE {
            Vector sum = load(output + at, count);
            for (int64_t tap = 0; tap < across.count; ++tap)
              sum = hn::MulAdd(load(input + tap * step + at, count), load(weight + tap * channels + at, count), sum);
            store(sum, output + at, count);
          });
    }
  }
}

/// Reads each input once for all the pixels that it counts for. At both ends, the last block overlaps the one before.
template <int64_t Width, int64_t Stride>
void convolve_in_blocks(const Row& row, const plugin::Activation& bounds) {
  constexpr int64_t kReach = (kPixels - 1) * Stride + Width;
  const Depthwise::Axis columns = row.shape.columns;
  const int64_t channels = row.shape.channels;
  const int64_t height = row.taps.count;
  const float low = bounds.low;
  const float high = bounds.high;
  const float* const bias = row.finish.bias != nullptr ? row.finish.bias : zero_pixel();
  const float* const weights = row.weight_at(0);
  std::array<const float*, kMostRows> lines;
  for (int64_t down = 0; down < height; ++down) lines[down] = row.input_at(down);

  std::array<std::array<const float*, kReach>, kMostRows> pixels;
  for (int64_t next = 0; next < columns.output; next += kPixels) {
    const int64_t first = std::min(next, columns.output - kPixels);
    const int64_t left = first * Stride - columns.padding;
    const bool is_all_inside = left >= 0 && left + kReach <= columns.input;
    for (int64_t down = 0; down < height; ++down) {
      const auto point = [&, line = lines[down]](bool is_sure) FERRULE_INLINE {
        FERRULE_UNROLL for (int64_t at = 0; at < kReach; ++at) {
          const bool is_inside = is_sure || static_cast<uint64_t>(left + at) < static_cast<uint64_t>(columns.input);
          pixels[down][at] = is_inside ? line + (left + at) * channels : zero_pixel();
        }
      };
      is_all_inside ? point(true) : point(false);
    }
    float* const output = row.output + first * channels;
    const float* const residual = row.finish.from(0, first * channels).residual;
    for (int64_t following = 0; following < channels; following += kLanes) {
      const int64_t channel = std::min(following, channels - kLanes);
      std::array<Vector, kPixels> sums;
      FERRULE_UNROLL for (int64_t at = 0; at < kPixels; ++at) sums[at] = load(bias + channel);
      const float* weight = weights + channel;
      for (int64_t down = 0; down < height; ++down) {
        std::array<Vector, Width> taps;
        FERRULE_UNROLL for (int64_t at = 0; at < Width; ++at, weight += channels) taps[at] = load(weight);
        FERRULE_UNROLL for (int64_t at = 0; at < kReach; ++at) {
          const Vector x = load(pixels[down][at] + channel);
          FERRULE_UNROLL for (int64_t pixel = 0; pixel < kPixels; ++pixel) {
            const int64_t tap = at - pixel * Stride;
            if (tap >= 0 && tap < Width) accumulate(sums[pixel], x, taps[tap]);
          }
        }
      }
      if (residual != nullptr) {
        FERRULE_UNROLL for (int64_t at = 0; at < kPixels; ++at) {
          sums[at] = sums[at] + load(residual + at * channels + channel);
        }
      }
      float* target = output + channel;
      FERRULE_UNROLL for (int64_t at = 0; at < kPixels; ++at, target += channels) {
        keep_in_register(target);
        store(clamp(sums[at], low, high), target);
      }
    }
  }
}

using Blocked = void (*)(const Row&, const plugin::Activation&);

/// Null if the window is of no common kind.
Blocked blocked_kernel_for(const Depthwise& shape) {
  const Depthwise::Axis& columns = shape.columns;
  if (columns.dilation > 1 || columns.stride > 2 || columns.output < kPixels || shape.rows.taps > kMostRows ||
      shape.channels < kLanes || shape.channels > kLargestPixel)
    return nullptr;
  switch (columns.taps) {
    case 3: return columns.stride == 1 ? convolve_in_blocks<3, 1> : convolve_in_blocks<3, 2>;
    case 5: return columns.stride == 1 ? convolve_in_blocks<5, 1> : convolve_in_blocks<5, 2>;
    case 7: return columns.stride == 1 ? convolve_in_blocks<7, 1> : convolve_in_blocks<7, 2>;
    case 9: return columns.stride == 1 ? convolve_in_blocks<9, 1> : convolve_in_blocks<9, 2>;
    default: return nullptr;
  }
}

bool has_blocked_kernel(const Depthwise& shape) { return blocked_kernel_for(shape) != nullptr; }

void convolve_one_row(const Depthwise& shape, int64_t number, const float* input, int64_t held, const float* weight,
                      const Finish& finish, float* output) {
  const Row row{shape, taps_at(shape.rows, number), input, held, weight, finish, output};
  const Blocked blocked = row.taps.count > 0 ? blocked_kernel_for(shape) : nullptr;
  const plugin::Activation activation = finish.activation.value_or(plugin::Activation{});
  const bool clamps = blocked != nullptr && activation.kind == plugin::Activation::Kind::kClamp;
  blocked != nullptr ? blocked(row, clamps ? activation : plugin::Activation{}) : convolve_plainly(row);
  if (finish.activation && !clamps) activate(activation, output, output, shape.output_row_size());
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(convolve_one_row);
HWY_EXPORT(has_blocked_kernel);

double Depthwise::cycles() const {
  const double slowness = HWY_DYNAMIC_DISPATCH(has_blocked_kernel)(*this) ? 1.5 : 4;
  return slowness * cycles_for(static_cast<double>(images * rows.output * columns.output * Panels(channels).padded) *
                               static_cast<double>(rows.taps * columns.taps));
}

void Depthwise::convolve_row(int64_t row, const float* input, int64_t held, const float* weight, const Finish& finish,
                             float* output) const {
  HWY_DYNAMIC_DISPATCH(convolve_one_row)(*this, row, input, held, weight, finish, output);
}

void Depthwise::convolve(plugin::Host host, const float* input, const float* weight, const Finish& finish,
                         float* output) const {
  share(host, workers_for(host, cycles()), images * rows.output, [&](Share& items) {
    while (const std::optional<int64_t> row = items.next()) {
      const int64_t start = *row * output_row_size();
      convolve_row(*row % rows.output, input + *row / rows.output * rows.input * input_row_size(), rows.input, weight,
                   finish.from(0, start), output + start);
    }
  });
}

}  // namespace ferrule::kernels::simd
#endif
