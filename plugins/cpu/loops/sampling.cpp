// Sampling images at the places that a grid names. core/operators/sampling.cpp has the same arithmetic as a formula.
#include <algorithm>
#include <array>
#include <cmath>

#include "../visitors.hpp"
#include "kernels/general/typed_step.hpp"
#include "kernels/general/vectorized.hpp"

namespace ferrule::cpu {
namespace {

enum Padding : uint8_t { kZeros, kBorder, kReflection };

/// So many places are worked out together, and then used for every channel.
constexpr int64_t kBatch = 64;
template <class T>
using Batch = std::array<T, kBatch>;

/// The pixels that a batch reads along one axis, or -1 outside the image, and their weights.
template <int Count>
struct Taps {
  std::array<Batch<int32_t>, Count> pixels;
  std::array<Batch<float>, Count> weights;
};

struct Axis {
  void pad(Batch<float>& places) const {
    const float low = aligns_corners ? 0 : -0.5F;
    const float span = size - 1 - 2 * low;
    if (padding == kReflection) {
      for (float& at : places) {
        const float distance = std::abs(at - low);
        const float folded = distance < 2 * span ? distance : std::fmod(distance, 2 * span);
        at = span == 0 ? at * 0 : span + low - std::abs(folded - span);
      }
    }
    if (padding == kZeros) return;
    for (float& at : places) at = at > 0 ? std::min(at, size - 1) : 0;  // NaN goes to the first pixel.
  }

  /// One tap is the nearest pixel, two interpolate linearly, and four cubically.
  template <int Count>
  Taps<Count> taps_of(const float* grid, int64_t count) const {
    constexpr float kA = -0.75F;
    Batch<float> places{};
    for (int64_t at = 0; at < count; ++at) places[at] = grid[2 * at] + 1;
    for (float& at : places) at = aligns_corners ? at / 2 * (size - 1) : (at * size - 1) / 2;
    if (Count < 4) pad(places);
    Taps<Count> taps;
    for (int tap = 0; tap < Count; ++tap) {
      const auto step = static_cast<float>(Count == 4 ? tap - 1 : tap);
      Batch<float> pixels;
      for (int64_t at = 0; at < kBatch; ++at) {
        const float below = std::floor(places[at]);
        const float share = places[at] - below;
        const float x = step > 0 ? step - share : share - step;
        const float cubic =
            step == 0 || step == 1 ? (x * (kA + 2) - (kA + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * kA;
        pixels[at] = Count == 1 ? std::nearbyint(places[at]) : below + step;
        taps.weights[tap][at] = Count == 1 ? 1 : Count == 4 ? cubic : tap == 0 ? 1 - share : share;
      }
      if (Count == 4) pad(pixels);
      for (int64_t at = 0; at < kBatch; ++at)
        taps.pixels[tap][at] = static_cast<int32_t>(pixels[at] >= 0 && pixels[at] < size ? pixels[at] : -1);
    }
    return taps;
  }

  float size;
  int64_t padding;
  bool aligns_corners;
};

struct Sampler {
  /// The image and the result start at their first channel.
  template <int Count>
  void sample(const float* image, const float* grid, int64_t count, float* result) const {
    const Taps<Count> rows = down.taps_of<Count>(grid + 1, count);
    const Taps<Count> columns = across.taps_of<Count>(grid, count);
    Taps<Count * Count> taps;
    for (int tap = 0; tap < Count * Count; ++tap) {
      for (int64_t at = 0; at < kBatch; ++at) {
        const int32_t row = rows.pixels[tap / Count][at];
        const int32_t column = columns.pixels[tap % Count][at];
        taps.pixels[tap][at] = std::min(row, column) < 0 ? -1 : row * static_cast<int32_t>(across.size) + column;
        taps.weights[tap][at] = rows.weights[tap / Count][at] * columns.weights[tap % Count][at];
      }
    }
    for (int64_t channel = 0; channel < channels; ++channel, image += area, result += points) {
      Batch<float> sums{};
      for (int tap = 0; tap < Count * Count; ++tap) {
        Batch<float> pixels;
        for (int64_t at = 0; at < kBatch; ++at) pixels[at] = image[std::max(taps.pixels[tap][at], 0)];
        for (int64_t at = 0; at < kBatch; ++at)
          sums[at] += (taps.pixels[tap][at] < 0 ? 0 : pixels[at]) * taps.weights[tap][at];
      }
      std::copy_n(sums.begin(), count, result);
    }
  }

  Axis down;
  Axis across;
  int64_t channels;
  int64_t area;
  int64_t points;  ///< of the grid, for each image
};

void visit_grid_sample(Visit& visit, const Node& node) {
  const Value input = node.value("input");
  const Value grid = node.value("grid");
  const auto axis = [&](int64_t dim) {
    return Axis{static_cast<float>(input.size(dim)), node.integer("padding_mode"), node.flag("align_corners")};
  };
  const Sampler sampler{axis(2), axis(3), input.size(1), input.size(2) * input.size(3), grid.size(1) * grid.size(2)};
  plugin::require(kUpToFloat32.contains(grid.dtype()), "its grid must not be float64");
  plugin::require(sampler.area > 0 && sampler.area <= 1 << 24, "an image must have from 1 to 2^24 pixels");
  const int64_t batches = simd::divide_up(sampler.points, kBatch);
  const kernels::Parts parts(visit.host(), input.size(0) * batches, 4 * kBatch * (sampler.channels + 4));
  kernels::run_typed(
      visit, {input, grid}, node.output(),
      [=, mode = node.integer("interpolation_mode")](const kernels::TypedBuffers& buffers) {
        parts.for_each([&](int64_t item, int64_t /*part*/) {
          const int64_t image = item / batches;
          const int64_t first = item % batches * kBatch;
          kernels::vectorized([=, from = buffers.input<float>(0) + image * sampler.channels * sampler.area,
                               places = buffers.input<float>(1) + 2 * (image * sampler.points + first),
                               to = buffers.output<float>() + image * sampler.channels * sampler.points + first] {
            const int64_t count = std::min(kBatch, sampler.points - first);
            if (mode == 0) return sampler.sample<2>(from, places, count, to);
            mode == 1 ? sampler.sample<1>(from, places, count, to) : sampler.sample<4>(from, places, count, to);
          });
        });
      });
}

}  // namespace

void add_sampling_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"aten.grid_sampler_2d.default", kUpToFloat32, visit_grid_sample});
}

}  // namespace ferrule::cpu
