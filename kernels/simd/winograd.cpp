#include "kernels/simd/winograd.hpp"

#include <bit>
#include <cmath>

#include "kernels/simd/product.hpp"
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

/// The larger of two sizes, which are not below zero. They are compared as integers, so that NaN is the largest.
HWY_INLINE Vector larger(Vector left, Vector right) {
  const hn::RebindToUnsigned<Tag> bits;
  return hn::BitCast(kTag, hn::Max(hn::BitCast(bits, left), hn::BitCast(bits, right)));
}

HWY_INLINE float largest_lane(Vector sizes) {
  const hn::RebindToUnsigned<Tag> bits;
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(bits, hn::BitCast(bits, sizes))));
}

/// Calls `body(channel)` for each vector of a pixel. The last may overlap the one before.
template <class Body>
HWY_INLINE void for_each_channel(int64_t channels, const Body& body) {
  for (int64_t next = 0; next < channels; next += kLanes) body(std::min(next, channels - kLanes));
}

void measure_channels(const Winograd& shape, float* packed) {
  // With this floor, a pixel that could overflow in the transforms has a size above kLargestEvenSize.
  constexpr float kSmallest = 1e-9F;
  const Panels panels(shape.weight.shape[0]);
  const int64_t channels = shape.weight.shape[1];
  for (int64_t channel = 0; channel < channels; ++channel) {
    Vector largest = splat(kSmallest);
    for (int64_t panel = 0; panel < panels.count; ++panel) {
      const int64_t width = panels.width(panel);
      const float* steps = packed + shape.direct_offset() + panels.first(panel) * 9 * channels;
      for (int64_t step = channel; step < 9 * channels; step += channels) {
        for (int64_t at = 0; at < width; at += kLanes)
          largest = larger(largest, hn::Abs(load(steps + step * width + at)));
      }
    }
    packed[shape.sizes_offset() + channel] = largest_lane(largest);
  }
}

/// The pixels that a tile of outputs reads, row by row.
template <int64_t Side>
struct Square {
  static constexpr int64_t kSpan = Side + 2;

  HWY_INLINE Square(const Winograd& shape, int64_t tile, const float* input)
      : channels(shape.input.shape[1]),
        height(std::min(Side, shape.output.shape[2] - tile / shape.tiles_across() % shape.tiles_down() * Side)),
        width(std::min(Side, shape.output.shape[3] - tile % shape.tiles_across() * Side)) {
    const auto starts = square_at<kSpan>(shape, shape.input, tile, shape.top, shape.left);
    for (int64_t at = 0; at < kSpan * kSpan; ++at) pixels[at] = starts[at] < 0 ? zero_pixel() : input + starts[at];
  }

  /// A number's size is the most that it can add to an output: its magnitude times its channel's largest weight.
  HWY_INLINE float largest_size(const float* weight_sizes) const {
    Vector largest = splat(0);
    for_each_channel(channels, [&](int64_t channel) FERRULE_INLINE {
      Line<2> magnitudes{splat(0), splat(0)};
      FERRULE_UNROLL for (int64_t at = 0; at < kSpan * kSpan; ++at) {
        magnitudes[at % 2] = larger(magnitudes[at % 2], hn::Abs(load(pixels[at] + channel)));
      }
      largest = larger(largest, larger(magnitudes[0], magnitudes[1]) * load(weight_sizes + channel));
    });
    return largest_lane(largest);
  }

  HWY_INLINE bool reaches(int64_t pixel, const float* weight_sizes, float size) const {
    for (int64_t next = 0; next < channels; next += kLanes) {
      const int64_t channel = std::min(next, channels - kLanes);
      if (!hn::AllFalse(kTag, hn::Abs(load(pixels[pixel] + channel)) * load(weight_sizes + channel) >= splat(size)))
        return true;
    }
    return false;
  }

  /// True if every output's window has a number that is not much smaller than the tile's largest. One pixel alone
  /// is not enough, even if it lies in every window: it may meet a weight of zero.
  HWY_INLINE bool is_even(const float* weight_sizes) const {
    constexpr float kLargestEvenSize = 1e25F;
    constexpr float kGreatestRatio = 16;
    const float largest = largest_size(weight_sizes);
    if (!(largest <= kLargestEvenSize)) return false;

    // A bit for each output that is not yet known to have one. The middle pixels lie in the most windows, so they are
    // tried first, and nearly always suffice.
    const auto outputs_in = [](int64_t top, int64_t bottom, int64_t left, int64_t right) {
      constexpr uint64_t kFirstOfEachRow = 0x0101010101010101;
      const auto bits = [](int64_t begin, int64_t end) { return (uint64_t{1} << end) - (uint64_t{1} << begin); };
      return (bits(8 * top, 8 * bottom) & kFirstOfEachRow) * bits(left, right);
    };
    uint64_t open = outputs_in(0, height, 0, width);
    int64_t last_found = -1;
    bool has_second = false;
    const auto try_pixel = [&](int64_t row, int64_t column) FERRULE_INLINE {
      const int64_t pixel = row * kSpan + column;
      const uint64_t readers =
          outputs_in(std::max<int64_t>(row - 2, 0), row + 1, std::max<int64_t>(column - 2, 0), column + 1);
      if (((open & readers) == 0 && has_second) || pixel == last_found ||
          !reaches(pixel, weight_sizes, largest / kGreatestRatio))
        return;
      open &= ~readers;
      has_second = std::exchange(last_found, pixel) >= 0;
    };
    FERRULE_UNROLL for (int64_t at = 0; at < 4; ++at) try_pixel(Side / 2 + at / 2, Side / 2 + at % 2);
    for (int64_t at = 0; at < kSpan * kSpan && (open != 0 || !has_second); ++at) try_pixel(at / kSpan, at % kSpan);
    return open == 0 && has_second;
  }

  int64_t channels;
  int64_t height;  ///< of the outputs that lie in the image
  int64_t width;
  std::array<const float*, kSpan * kSpan> pixels;
};

template <class Form>
bool read_tile_as(const Winograd& shape, const WinogradConvolver::Buffers& buffers, int64_t tile, float* planes,
                  int64_t plane, float* copy) {
  constexpr int64_t kSpan = Form::kSide + 2;
  const Square<Form::kSide> square(shape, tile, buffers.input);
  if (HWY_UNLIKELY(!square.is_even(buffers.packed + shape.sizes_offset()))) {
    for (const float* pixel : square.pixels) copy = std::copy_n(pixel, square.channels, copy);
    return false;
  }
  for_each_channel(square.channels, [&](int64_t channel) FERRULE_INLINE {
    float* target = planes + channel;
    transform_square<kSpan, kSpan>([](const Line<kSpan>& line) FERRULE_INLINE { return Form::of_input(line); },
                                   [&](int64_t at) FERRULE_INLINE { return load(square.pixels[at] + channel); },
                                   [&](int64_t /*at*/, Vector x)
                                       FERRULE_INLINE { store(x, std::exchange(target, target + plane)); });
  });
  return true;
}

/// Transforms an even tile into the planes and returns true, or writes the pixels of an uneven one to `copy`.
bool read_tile(const Winograd& shape, const WinogradConvolver::Buffers& buffers, int64_t tile, float* planes,
               int64_t plane, float* copy) {
  return (shape.side == Small::kSide ? read_tile_as<Small> : read_tile_as<Large>)(shape, buffers, tile, planes, plane,
                                                                                  copy);
}

template <class Form, bool IsEven>
void write_tile_as(const Winograd& shape, const WinogradConvolver::Buffers& buffers, int64_t tile,
                   int64_t first_channel, int64_t channels, const float* sums, int64_t stride) {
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
    const auto read = [&](int64_t at) FERRULE_INLINE { return load(sums + at * stride + channel); };
    if constexpr (IsEven) {
      transform_square<kSide + 2, kSide>([](const Line<kSide + 2>& line) FERRULE_INLINE { return Form::of_sums(line); },
                                         read, [&](int64_t at, Vector x) FERRULE_INLINE { results[at] = x; });
    } else {
      for (int64_t at = 0; at < kPixels; ++at) results[at] = read(at);
    }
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

/// The sums lie `stride` apart: one for each position of an even tile, and one for each output of an uneven one.
void write_tile(const Winograd& shape, const WinogradConvolver::Buffers& buffers, int64_t tile, bool is_even,
                int64_t first_channel, int64_t channels, const float* sums, int64_t stride) {
  const auto small = is_even ? write_tile_as<Small, true> : write_tile_as<Small, false>;
  const auto large = is_even ? write_tile_as<Large, true> : write_tile_as<Large, false>;
  (shape.side == Small::kSide ? small : large)(shape, buffers, tile, first_channel, channels, sums, stride);
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(pack_panel);
HWY_EXPORT(measure_channels);
HWY_EXPORT(read_tile);
HWY_EXPORT(write_tile);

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

bool Winograd::suits(const float* weights) const {
  const Index& strides = weight.strides;
  const auto is_any = [](int64_t count, const auto& holds) {
    for (int64_t at = 0; at < count; ++at) {
      if (holds(at)) return true;
    }
    return false;
  };
  const auto tap_of = [&](int64_t filter, int64_t channel, int64_t tap) {
    return weights[filter * strides[0] + channel * strides[1] + tap / 3 * strides[2] + tap % 3 * strides[3]];
  };
  // A filter of whole numbers, or of simple fractions such as a blur's, sums whole pixels exactly.
  const auto is_exact = [&](int64_t filter) {
    const auto any_weight = [&](const auto& holds) {
      return is_any(9 * weight.shape[1], [&](int64_t at) { return holds(tap_of(filter, at / 9, at % 9)); });
    };
    return !any_weight([](float number) { return number * 256 != std::trunc(number * 256); }) &&
           any_weight([](float number) { return number != 0; });
  };
  // A masked convolution's outputs must not depend at all on the pixels under its blank taps.
  const auto is_blank = [&](int64_t tap) {
    return !is_any(weight.shape[0] * weight.shape[1],
                   [&](int64_t at) { return tap_of(at / weight.shape[1], at % weight.shape[1], tap) != 0; });
  };
  return !is_any(weight.shape[0], is_exact) && !is_any(9, is_blank);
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

void Winograd::pack(plugin::Host host, const float* weights, float* packed) const {
  host.parallel_for(Panels(weight.shape[0]).count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) HWY_DYNAMIC_DISPATCH(pack_panel)(*this, panel, weights, packed);
  });
  simd::pack(host, weight.at(weights).permuted(std::array<int64_t, 4>{0, 2, 3, 1}).unsqueezed(0),
             packed + direct_offset());
  HWY_DYNAMIC_DISPATCH(measure_channels)(*this, packed);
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

  const int64_t span = shape.side + 2;
  for (int64_t tile = 0; tile < blocking_.most_rows(); ++tile) {
    for (int64_t pixel = 0; pixel < shape.side * shape.side; ++pixel)
      direct_rows_.push_back(((tile * span + pixel / shape.side) * span + pixel % shape.side) * channels);
  }
  for (int64_t step = 0; step < 9 * channels; ++step)
    direct_steps_.push_back(step / (3 * channels) * span * channels + step % (3 * channels));

  input_plane_ = plane_for(blocking_.most_rows() * channels);
  sum_plane_ = plane_for(blocking_.most_rows() * sum_width_);
}

/// The tiles of one block as a worker has read them, and its part of the scratch memory.
struct WinogradConvolver::Tiles {
  struct List {
    std::array<int64_t, kLargestBlock.rows> numbers;
    int64_t count = 0;
  };

  float* planes;  ///< [positions, even tiles, channels]
  float* sums;
  float* pixels;  ///< [uneven tiles, positions, channels]
  int64_t first = -1;
  List even{};
  List uneven{};
};

void WinogradConvolver::read_tiles(const Buffers& buffers, const Block& block, Tiles& tiles) const {
  tiles.first = block.first_row;
  tiles.even.count = tiles.uneven.count = 0;
  for (int64_t tile = block.first_row; tile < block.first_row + block.height; ++tile) {
    const bool is_even =
        HWY_DYNAMIC_DISPATCH(read_tile)(shape_, buffers, tile, tiles.planes + rows_[tiles.even.count], input_plane_,
                                        tiles.pixels + shape_.positions() * rows_[tiles.uneven.count]);
    Tiles::List& list = is_even ? tiles.even : tiles.uneven;
    list.numbers[list.count++] = tile;
  }
}

void WinogradConvolver::convolve_even(const Buffers& buffers, const Block& block, const Tiles& tiles) const {
  const int64_t depth = std::ssize(steps_);
  const int64_t positions = shape_.positions();
  const auto panel_at = [&](int64_t position, int64_t panel) {
    return buffers.packed + (position * panels_.padded + panels_.first(panel)) * depth;
  };
  const int64_t first_channel = panels_.first(block.first_panel);
  for (int64_t position = 0; position < positions; ++position) {
    const float* after = position + 1 < positions ? panel_at(position + 1, block.first_panel)
                                                  : panel_at(0, block.end_panel % panels_.count);
    for (int64_t panel = block.first_panel; panel < block.end_panel; ++panel) {
      multiply({tiles.planes + position * input_plane_, rows_.data(), tiles.even.count, steps_.data(), depth,
                panel_at(position, panel), panels_.width(panel), Finish{},
                tiles.sums + position * sum_plane_ + panels_.first(panel) - first_channel, sum_width_,
                panel + 1 < block.end_panel ? panel_at(position, panel + 1) : after});
    }
  }
  for (int64_t at = 0; at < tiles.even.count; ++at) {
    HWY_DYNAMIC_DISPATCH(write_tile)(shape_, buffers, tiles.even.numbers[at], true, first_channel,
                                     panels_.columns_of(block.first_panel, block.end_panel),
                                     tiles.sums + at * sum_width_, sum_plane_);
  }
}

void WinogradConvolver::convolve_uneven(const Buffers& buffers, const Block& block, const Tiles& tiles) const {
  const int64_t depth = std::ssize(direct_steps_);
  const int64_t outputs = shape_.side * shape_.side;
  const auto panel_at = [&](int64_t panel) {
    return buffers.packed + shape_.direct_offset() + panels_.first(panel) * depth;
  };
  const int64_t first_channel = panels_.first(block.first_panel);
  for (int64_t panel = block.first_panel; panel < block.end_panel; ++panel) {
    multiply({tiles.pixels, direct_rows_.data(), tiles.uneven.count * outputs, direct_steps_.data(), depth,
              panel_at(panel), panels_.width(panel), Finish{}, tiles.sums + panels_.first(panel) - first_channel,
              sum_width_, panel_at(panel + 1)});
  }
  for (int64_t at = 0; at < tiles.uneven.count; ++at) {
    HWY_DYNAMIC_DISPATCH(write_tile)(shape_, buffers, tiles.uneven.numbers[at], false, first_channel,
                                     panels_.columns_of(block.first_panel, block.end_panel),
                                     tiles.sums + at * outputs * sum_width_, sum_width_);
  }
}

void WinogradConvolver::operator()(const Buffers& buffers) const {
  share(host_, workers_, blocking_.count(), [&](Share& items) {
    float* const planes = buffers.scratch + items.worker() * floats_for_each();
    float* const sums = planes + shape_.positions() * input_plane_;
    Tiles tiles{planes, sums, sums + shape_.positions() * sum_plane_};
    while (const std::optional<int64_t> item = items.next()) {
      const Block block = blocking_[*item];
      if (block.first_panel == block.end_panel) continue;
      if (tiles.first != block.first_row) read_tiles(buffers, block, tiles);
      if (tiles.even.count > 0) convolve_even(buffers, block, tiles);
      if (tiles.uneven.count > 0) convolve_uneven(buffers, block, tiles);
    }
  });
}

}  // namespace ferrule::kernels::simd
#endif
