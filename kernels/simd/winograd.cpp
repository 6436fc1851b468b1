#include "kernels/simd/winograd.hpp"

#include <cmath>

#include "kernels/simd/sharing.hpp"

#include "kernels/simd/activation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

template <int64_t Count>
using Line = std::array<Vector, Count>;

/// Interpolates at 0, 1, -1 and infinity.
struct Small {
  static constexpr int64_t kSide = 2;

  static HWY_INLINE Line<4> of_input(const Line<4>& x) { return {x[2] - x[0], x[2] + x[1], x[2] - x[1], x[3] - x[1]}; }
  static HWY_INLINE Line<4> of_weight(const Line<3>& w) {
    return {hn::Neg(w[0]), (w[0] + w[2] + w[1]) * splat(0.5F), (w[0] + w[2] - w[1]) * splat(0.5F), w[2]};
  }
  static HWY_INLINE Line<2> of_sums(const Line<4>& m) { return {m[0] + m[1] + m[2], m[1] - m[2] + m[3]}; }
};

/// Interpolates at 0, a, -a, b, -b and infinity. The textbook's 1 and 2 would round several times as badly.
struct Large {
  static constexpr int64_t kSide = 4;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kAA = kA * kA;
  static constexpr float kBB = kB * kB;

  static HWY_INLINE Vector plus(Vector sum, float factor, Vector x) { return hn::MulAdd(splat(factor), x, sum); }
  static HWY_INLINE Vector minus(Vector sum, float factor, Vector x) { return hn::NegMulAdd(splat(factor), x, sum); }

  static HWY_INLINE Line<6> of_input(const Line<6>& x) {
    const Vector even_a = minus(x[4], kBB, x[2]);
    const Vector odd_a = minus(x[3], kBB, x[1]);
    const Vector even_b = minus(x[4], kAA, x[2]);
    const Vector odd_b = minus(x[3], kAA, x[1]);
    return {minus(even_a, kAA, minus(x[2], kBB, x[0])),
            plus(even_a, kA, odd_a),
            minus(even_a, kA, odd_a),
            plus(even_b, kB, odd_b),
            minus(even_b, kB, odd_b),
            minus(minus(x[5], kBB, x[3]), kAA, odd_a)};
  }

  static HWY_INLINE Line<6> of_weight(const Line<3>& w) {
    const auto at = [&](float point, float other) FERRULE_INLINE {
      return plus(plus(w[0], point * point, w[2]), point, w[1]) / splat(2 * point * point * (point * point - other));
    };
    return {w[0] / splat(kAA * kBB), at(kA, kBB), at(-kA, kBB), at(kB, kAA), at(-kB, kAA), w[2]};
  }

  static HWY_INLINE Line<4> of_sums(const Line<6>& m) {
    const Vector even_a = m[1] + m[2];
    const Vector odd_a = (m[1] - m[2]) * splat(kA);
    const Vector even_b = m[3] + m[4];
    const Vector odd_b = (m[3] - m[4]) * splat(kB);
    return {m[0] + even_a + even_b, odd_a + odd_b, plus(even_a * splat(kAA), kBB, even_b),
            plus(plus(m[5], kAA, odd_a), kBB, odd_b)};
  }
};

/// Applies a transform down the columns of a square and then along its rows. Places are numbered row by row.
template <int64_t From, int64_t To, class Transform, class Read, class Write>
HWY_INLINE void transform_square(const Transform& transform, const Read& read, const Write& write) {
  std::array<Line<From>, To> halfway;
  FERRULE_UNROLL for (int64_t column = 0; column < From; ++column) {
    Line<From> line;
    FERRULE_UNROLL for (int64_t row = 0; row < From; ++row) line[row] = read(row * From + column);
    const Line<To> result = transform(line);
    FERRULE_UNROLL for (int64_t row = 0; row < To; ++row) halfway[row][column] = result[row];
  }
  FERRULE_UNROLL for (int64_t row = 0; row < To; ++row) {
    const Line<To> result = transform(halfway[row]);
    FERRULE_UNROLL for (int64_t column = 0; column < To; ++column) write(row * To + column, result[column]);
  }
}

template <class Form>
void pack_panel_as(const Winograd& shape, int64_t panel, const float* weights, float* packed) {
  constexpr int64_t kSpan = Form::kSide + 2;
  const Index& strides = shape.weight.strides;
  const Panels panels(shape.weight.shape[0]);
  const int64_t depth = shape.weight.shape[1];
  const int64_t width = panels.width(panel);
  std::array<std::array<float, 3 * kLanes>, 9> taps{};
  std::array<std::array<float, 3 * kLanes>, kSpan * kSpan> results;
  for (int64_t step = 0; step < depth; ++step) {
    for (int64_t column = 0; column < panels.columns_of(panel, panel + 1); ++column) {
      const float* filter = weights + (panels.first(panel) + column) * strides[0] + step * strides[1];
      FERRULE_UNROLL for (int64_t tap = 0; tap < 9; ++tap) {
        taps[tap][column] = filter[tap / 3 * strides[2] + tap % 3 * strides[3]];
      }
    }
    for (int64_t at = 0; at < width; at += kLanes) {
      transform_square<3, kSpan>([](const Line<3>& line) FERRULE_INLINE { return Form::of_weight(line); },
                                 [&](int64_t tap) FERRULE_INLINE { return load(&taps[tap][at]); },
                                 [&](int64_t place, Vector x) FERRULE_INLINE { store(x, &results[place][at]); });
    }
    for (int64_t place = 0; place < kSpan * kSpan; ++place) {
      float* target = packed + (place * panels.padded + panels.first(panel)) * depth + step * width;
      for (int64_t at = 0; at < width; at += kLanes) store(load(&results[place][at]), target + at);
    }
  }
}

void pack_panel(const Winograd& shape, int64_t panel, const float* weights, float* packed) {
  (shape.side == Small::kSide ? pack_panel_as<Small> : pack_panel_as<Large>)(shape, panel, weights, packed);
}

/// Where the pixels of a square at one tile start in an image, row by row. Those outside it get -1.
template <int64_t Side>
HWY_INLINE std::array<int64_t, Side * Side> square_at(const Winograd& shape, const TensorView& image, int64_t tile,
                                                      int64_t above, int64_t before) {
  const int64_t band = tile / shape.tiles_across();
  const int64_t top = band % shape.tiles_down() * shape.side - above;
  const int64_t left = tile % shape.tiles_across() * shape.side - before;
  const int64_t start = band / shape.tiles_down() * image.strides[0];
  std::array<int64_t, Side * Side> pixels;
  for (int64_t row = top, at = 0; row < top + Side; ++row) {
    for (int64_t column = left; column < left + Side; ++column) {
      const bool is_inside = row >= 0 && row < image.shape[2] && column >= 0 && column < image.shape[3];
      pixels[at++] = is_inside ? start + row * image.strides[2] + column * image.strides[3] : -1;
    }
  }
  return pixels;
}

template <class Form>
void transform_input_as(const Winograd& shape, int64_t tile, const float* input, float* planes, int64_t plane) {
  constexpr int64_t kSpan = Form::kSide + 2;
  const int64_t channels = shape.input.shape[1];
  const auto square = square_at<kSpan>(shape, shape.input, tile, shape.top, shape.left);
  std::array<const float*, kSpan * kSpan> pixels;
  for (int64_t at = 0; at < kSpan * kSpan; ++at) pixels[at] = square[at] < 0 ? zero_pixel() : input + square[at];
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t channel = std::min(next, channels - kLanes);
    float* target = planes + channel;
    transform_square<kSpan, kSpan>([](const Line<kSpan>& line) FERRULE_INLINE { return Form::of_input(line); },
                                   [&](int64_t at) FERRULE_INLINE { return load(pixels[at] + channel); },
                                   [&](int64_t /*at*/, Vector x)
                                       FERRULE_INLINE { store(x, std::exchange(target, target + plane)); });
  }
}

void transform_input(const Winograd& shape, int64_t tile, const float* input, float* planes, int64_t plane) {
  (shape.side == Small::kSide ? transform_input_as<Small> : transform_input_as<Large>)(shape, tile, input, planes,
                                                                                       plane);
}

/// The transforms would spread a NaN or an infinity over the whole tile, so such a tile is worked out directly.
template <int64_t Side>
HWY_NOINLINE void convolve_directly(const Winograd& shape, const WinogradConvolver::Buffers& buffers, int64_t tile,
                                    int64_t first_channel, Line<Side * Side>& results) {
  const auto square = square_at<Side + 2>(shape, shape.input, tile, shape.top, shape.left);
  const Index& strides = shape.weight.strides;
  for (int64_t pixel = 0; pixel < Side * Side; ++pixel) {
    std::array<float, kLanes> sums{};
    for (int64_t lane = 0; lane < std::min(kLanes, shape.weight.shape[0] - first_channel); ++lane) {
      for (int64_t tap = 0; tap < 9; ++tap) {
        const int64_t start = square[(pixel / Side + tap / 3) * (Side + 2) + pixel % Side + tap % 3];
        const float* filter =
            buffers.weights + (first_channel + lane) * strides[0] + tap / 3 * strides[2] + tap % 3 * strides[3];
        for (int64_t at = 0; start >= 0 && at < shape.weight.shape[1] && !std::isnan(sums[lane]); ++at)
          sums[lane] += buffers.input[start + at] * filter[at * strides[1]];
      }
    }
    results[pixel] = load(sums.data());
  }
}

template <class Form>
void transform_sums_as(const Winograd& shape, const WinogradConvolver::Buffers& buffers, int64_t tile,
                       int64_t first_channel, int64_t channels, const float* planes, int64_t plane) {
  constexpr int64_t kSide = Form::kSide;
  constexpr int64_t kPixels = kSide * kSide;
  const auto square = square_at<kSide>(shape, shape.output, tile, 0, 0);
  const Finish finish = buffers.finish.from(first_channel, first_channel);
  const plugin::Activation activation = finish.activation.value_or(plugin::Activation{});
  const bool clamps = activation.kind == plugin::Activation::Kind::kClamp;
  const plugin::Activation bounds = clamps ? activation : plugin::Activation{};
  float* const output = buffers.output + first_channel;
  for_each_vector(channels, [&](int64_t channel, int64_t count) FERRULE_INLINE {
    Line<kPixels> results;
    transform_square<kSide + 2, kSide>([](const Line<kSide + 2>& line) FERRULE_INLINE { return Form::of_sums(line); },
                                       [&](int64_t at) FERRULE_INLINE { return load(planes + at * plane + channel); },
                                       [&](int64_t at, Vector x) FERRULE_INLINE { results[at] = x; });
    // Every position counts for at least one of the corners.
    const Vector corners = (results[0] + results[kSide - 1]) + (results[kPixels - kSide] + results[kPixels - 1]);
    if (HWY_UNLIKELY(!hn::AllFalse(kTag, hn::IsNaN(corners * splat(0)))))
      convolve_directly<kSide>(shape, buffers, tile, first_channel + channel, results);
    const Vector bias = finish.bias != nullptr ? load(finish.bias + channel, count) : splat(0);
    for (int64_t at = 0; at < kPixels; ++at) {
      if (square[at] < 0) continue;
      Vector result = results[at] + bias;
      if (finish.residual != nullptr) result = result + load(finish.residual + square[at] + channel, count);
      store(clamp(result, bounds.low, bounds.high), output + square[at] + channel, count);
    }
  });
  for (int64_t at = 0; at < kPixels && !clamps; ++at) {
    if (square[at] >= 0) activate(activation, output + square[at], output + square[at], channels);
  }
}

void transform_sums(const Winograd& shape, const WinogradConvolver::Buffers& buffers, int64_t tile,
                    int64_t first_channel, int64_t channels, const float* planes, int64_t plane) {
  (shape.side == Small::kSide ? transform_sums_as<Small>
                              : transform_sums_as<Large>)(shape, buffers, tile, first_channel, channels, planes, plane);
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(pack_panel);
HWY_EXPORT(transform_input);
HWY_EXPORT(transform_sums);

namespace {

/// The transformed inputs and the sums of such a block stay in the second-level cache, or near it.
constexpr Blocking::Size kLargestBlock{36, 4};

/// An odd number of cache lines, so that the planes do not all fall into one set of the cache.
int64_t plane_for(int64_t floats) { return (divide_up(floats, kLineFloats) | 1) * kLineFloats; }

}  // namespace

std::optional<Winograd> Winograd::best_for(const Convolution& convolution, const TensorView& input,
                                           const TensorView& weight, const TensorView& output) {
  const auto is_plain = [](const Window& window) { return window.stride == 1 && window.dilation == 1; };
  if (weight.rank != 4 || weight.shape[2] != 3 || weight.shape[3] != 3 || convolution.groups != 1 ||
      !std::ranges::all_of(convolution.axes, is_plain) || weight.shape[1] < kLineFloats ||
      weight.shape[1] > kLargestPixel)
    return {};
  const Winograd small{2, convolution.axes[0].padding, convolution.axes[1].padding, input, weight, output};
  Winograd large = small;
  large.side = 4;
  return large.cycles() < small.cycles() ? large : small;
}

double Winograd::cycles() const {
  // With fewer tiles than this, the products wait for the weights to come from memory.
  constexpr int64_t kFewestTiles = 20;
  constexpr int64_t kTransformCost = 8;  // in multiply-adds for each position and channel
  const int64_t inputs = weight.shape[1];
  const int64_t outputs = std::max(Panels(weight.shape[0]).padded, 2 * lane_count());
  return cycles_for(
      static_cast<double>(positions()) *
      (static_cast<double>(std::max(tiles(), kFewestTiles)) * static_cast<double>((inputs + 8) * outputs) +
       static_cast<double>(tiles() * kTransformCost * (inputs + outputs))));
}

size_t Winograd::packed_size() const {
  return static_cast<size_t>(positions() * Panels(weight.shape[0]).padded * weight.shape[1]) * sizeof(float);
}

void Winograd::pack(plugin::Host host, const float* weights, float* packed) const {
  host.parallel_for(Panels(weight.shape[0]).count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) HWY_DYNAMIC_DISPATCH(pack_panel)(*this, panel, weights, packed);
  });
}

WinogradConvolver::WinogradConvolver(plugin::Host host, const Winograd& shape)
    : host_(host),
      shape_(shape),
      panels_(shape.weight.shape[0]),
      workers_(workers_for(host, shape.cycles())),
      blocking_(1, {shape.tiles(), panels_.count}, kLargestBlock, workers_),
      sum_width_(in_whole_lines(std::min((2 * kLargestBlock.panels + 1) * panels_.lanes, panels_.padded))) {
  const int64_t channels = shape.weight.shape[1];
  for (int64_t row = 0; row < blocking_.most_rows(); ++row) rows_.push_back(row * channels);
  for (int64_t step = 0; step < channels; ++step) steps_.push_back(step);

  input_plane_ = plane_for(blocking_.most_rows() * channels);
  sum_plane_ = plane_for(blocking_.most_rows() * sum_width_);
}

void WinogradConvolver::operator()(const Buffers& buffers) const {
  const int64_t depth = std::ssize(steps_);
  const int64_t positions = shape_.positions();
  const auto panel_at = [&](int64_t position, int64_t panel) {
    return buffers.packed + (position * panels_.padded + panels_.first(panel)) * depth;
  };
  share(host_, workers_, blocking_.count(), [&](Share& items) {
    float* const inputs = buffers.scratch + items.worker() * floats_for_each();
    float* const sums = inputs + positions * input_plane_;
    int64_t transformed = -1;
    while (const std::optional<int64_t> item = items.next()) {
      const auto [group, first_tile, tiles, first_panel, end_panel] = blocking_[*item];
      if (first_panel == end_panel) continue;
      for (int64_t tile = 0; tile < tiles && transformed != first_tile; ++tile)
        HWY_DYNAMIC_DISPATCH(transform_input)(shape_, first_tile + tile, buffers.input, inputs + rows_[tile],
                                              input_plane_);
      transformed = first_tile;

      const int64_t first_channel = panels_.first(first_panel);
      for (int64_t position = 0; position < positions; ++position) {
        const float* after =
            position + 1 < positions ? panel_at(position + 1, first_panel) : panel_at(0, end_panel % panels_.count);
        for (int64_t panel = first_panel; panel < end_panel; ++panel) {
          multiply({inputs + position * input_plane_, rows_.data(), tiles, steps_.data(), depth,
                    panel_at(position, panel), panels_.width(panel), Finish{},
                    sums + position * sum_plane_ + panels_.first(panel) - first_channel, sum_width_,
                    panel + 1 < end_panel ? panel_at(position, panel + 1) : after});
        }
      }
      for (int64_t tile = 0; tile < tiles; ++tile) {
        HWY_DYNAMIC_DISPATCH(transform_sums)(shape_, buffers, first_tile + tile, first_channel,
                                             panels_.columns_of(first_panel, end_panel), sums + tile * sum_width_,
                                             sum_plane_);
      }
    }
  });
}

}  // namespace ferrule::kernels::simd
#endif
