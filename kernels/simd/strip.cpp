#include "kernels/simd/strip.hpp"

#include "kernels/simd/activation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/strip.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

const plugin::Activation* clamping_of(const Finish& finish) {
  return finish.activation && finish.activation->kind == plugin::Activation::Kind::kClamp ? &*finish.activation
                                                                                          : nullptr;
}

/// Where the tiles of a strip go. The residual lies as the strip's output does.
struct Target {
  float* start;
  int64_t stride;
};

/// For a panel that ends inside a vector.
HWY_NOINLINE void finish_ragged(const Strip& strip, Target target, const float* sums, int64_t width, int64_t first,
                                int64_t rows) {
  const plugin::Activation* clamping = clamping_of(strip.finish);
  for (int64_t row = first; row < first + rows; ++row, sums += width) {
    const float* residual = strip.finish.from(0, row * strip.output_stride).residual;
    for_each_vector(strip.columns, [&](int64_t at, int64_t count) {
      Vector result = load(sums + at);
      if (residual != nullptr) result = result + load(residual + at, count);
      if (clamping != nullptr) result = clamp(result, clamping->low, clamping->high);
      store(result, target.start + row * target.stride + at, count);
    });
  }
}

template <int64_t Rows, int64_t Width>
using Sums = std::array<Vector, Rows * Width>;

template <int64_t Rows, int64_t Width>
HWY_INLINE void add_step(const std::array<const float*, Rows>& rows, int64_t at, const float* panel,
                         Sums<Rows, Width>& sums) {
  std::array<Vector, Width> right;
  FERRULE_UNROLL for (int64_t part = 0; part < Width; ++part) right[part] = load(panel + part * kLanes);
  FERRULE_UNROLL for (int64_t row = 0; row < Rows; ++row) {
    const Vector left = splat(rows[row][at]);
    FERRULE_UNROLL for (int64_t part = 0; part < Width; ++part) {
      accumulate(sums[row * Width + part], left, right[part]);
    }
  }
}

template <int64_t Rows, int64_t Width>
HWY_INLINE void finish_tile(const Strip& strip, Target target, int64_t first, Sums<Rows, Width>& sums) {
  const int64_t stride = strip.output_stride;
  if (HWY_UNLIKELY(strip.columns < Width * kLanes)) {
    std::array<float, Rows * Width * kLanes> spilled;
    FERRULE_UNROLL for (int64_t at = 0; at < Rows * Width; ++at) store(sums[at], &spilled[at * kLanes]);
    return finish_ragged(strip, target, spilled.data(), Width * kLanes, first, Rows);
  }
  if (strip.finish.residual != nullptr) {
    const float* residual = strip.finish.residual + first * stride;
    FERRULE_UNROLL for (int64_t at = 0; at < Rows * Width; ++at) {
      sums[at] = sums[at] + load(residual + at / Width * stride + at % Width * kLanes);
    }
  }
  if (const plugin::Activation* clamping = clamping_of(strip.finish)) {
    FERRULE_UNROLL for (int64_t at = 0; at < Rows * Width; ++at) {
      sums[at] = clamp(sums[at], clamping->low, clamping->high);
    }
  }
  float* output = target.start + first * target.stride;
  FERRULE_UNROLL for (int64_t at = 0; at < Rows * Width; ++at) {
    store(sums[at], output + at / Width * target.stride + at % Width * kLanes);
  }
}

/// Works on `count` tiles of `Rows` rows by `Width` vectors.
template <int64_t Rows, int64_t Width>
HWY_NOINLINE void multiply_tiles(const Strip& strip, const Target& target, const float* bias, int64_t first,
                                 int64_t count, Lookahead& lookahead) {
  Lookahead ahead = lookahead;
  for (; count > 0; --count, first += Rows) {
    std::array<const float*, Rows> rows;
    Sums<Rows, Width> sums;
    const float* touched = strip.finish.residual != nullptr ? strip.finish.residual : strip.output;
    FERRULE_UNROLL for (int64_t row = 0; row < Rows; ++row) {
      rows[row] = strip.left + strip.rows[first + row];
      keep_in_register(rows[row]);
      __builtin_prefetch(touched + (first + row) * strip.output_stride);
    }
    FERRULE_UNROLL for (int64_t at = 0; at < Rows * Width; ++at) sums[at] = load(bias + at % Width * kLanes);

    const float* panel = strip.panel;
    const int64_t* step = strip.steps;
    for (const int64_t* end = step + strip.depth / 4 * 4; step != end; step += 4, panel += 4 * Width * kLanes) {
      FERRULE_UNROLL for (int64_t at = 0; at < 4; ++at) {
        if (at % 2 == 0) ahead.advance();
        add_step<Rows, Width>(rows, step[at], panel + at * Width * kLanes, sums);
      }
    }
    for (const int64_t* end = strip.steps + strip.depth; step != end; ++step, panel += Width * kLanes)
      add_step<Rows, Width>(rows, *step, panel, sums);
    finish_tile<Rows, Width>(strip, target, first, sums);
  }
  lookahead = ahead;
}

/// One row does so little arithmetic that it waits for memory, which delivers more to several streams than to one.
template <int64_t Width>
HWY_NOINLINE void multiply_row(const Strip& strip, const Target& target, const float* bias) {
  constexpr int64_t kStreams = 4;
  const std::array row{strip.left + strip.rows[0]};
  const int64_t length = strip.depth / kStreams;
  std::array<Sums<1, Width>, kStreams> sums;
  FERRULE_UNROLL for (int64_t at = 0; at < kStreams * Width; ++at) {
    sums[at / Width][at % Width] = at < Width ? load(bias + at * kLanes) : splat(0);
  }
  for (int64_t step = 0; step < length; ++step) {
    FERRULE_UNROLL for (int64_t stream = 0; stream < kStreams; ++stream) {
      const int64_t at = stream * length + step;
      add_step<1, Width>(row, strip.steps[at], strip.panel + at * Width * kLanes, sums[stream]);
    }
  }
  for (int64_t at = kStreams * length; at < strip.depth; ++at)
    add_step<1, Width>(row, strip.steps[at], strip.panel + at * Width * kLanes, sums[0]);
  FERRULE_UNROLL for (int64_t at = 0; at < Width; ++at) {
    sums[0][at] = (sums[0][at] + sums[1][at]) + (sums[2][at] + sums[3][at]);
  }
  finish_tile<1, Width>(strip, target, 0, sums[0]);
}

template <int64_t Width, int64_t... Less>
HWY_INLINE void multiply_rows(const Strip& strip, Target target, std::integer_sequence<int64_t, Less...> /*heights*/) {
  static constexpr std::array kByHeight{&multiply_tiles<Less + 1, Width>...};
  std::array<float, Width * kLanes> bias{};
  if (strip.finish.bias != nullptr && strip.columns < Width * kLanes)
    std::copy_n(strip.finish.bias, strip.columns, bias.begin());
  const float* start =
      strip.finish.bias != nullptr && strip.columns == Width * kLanes ? strip.finish.bias : bias.data();

  if (strip.height == 1) return multiply_row<Width>(strip, target, start);

  // Tiles of nearly equal height: a low one at the end would wait on its own sums.
  const int64_t tiles = divide_up(strip.height, sizeof...(Less));
  const int64_t height = divide_up(strip.height, tiles);
  const int64_t lower = tiles * height - strip.height;
  // NOLINTNEXTLINE(misc-const-correctness): the tiles advance it
  Lookahead ahead{reinterpret_cast<uintptr_t>(strip.next_panel),
                  static_cast<uintptr_t>(divide_up(2 * Width * sizeof(Vector), tiles))};
  kByHeight[height - 1](strip, target, start, 0, tiles - lower, ahead);
  if (lower > 0) kByHeight[height - 2](strip, target, start, (tiles - lower) * height, lower, ahead);
}

/// Twelve sums and their operands fill the registers of AVX2. AVX-512 has room for more, and needs them to live within
/// the second-level cache's bandwidth; there the rows' pointers are the limit.
constexpr int64_t tile_rows(int64_t width) { return HWY_TARGET == HWY_AVX3 ? 8 : std::min<int64_t>(12 / width, 6); }

void multiply_strip(const Strip& strip) {
  // An activation reads the sums again, and rows of the output may all fall into a few sets of the cache.
  alignas(64) std::array<float, kMostStripRows * 3 * kLanes> sums;
  const plugin::Activation* activation =
      strip.finish.activation && clamping_of(strip.finish) == nullptr ? &*strip.finish.activation : nullptr;
  const Target target =
      activation != nullptr ? Target{sums.data(), strip.columns} : Target{strip.output, strip.output_stride};
  if (strip.columns > 2 * kLanes) {
    multiply_rows<3>(strip, target, std::make_integer_sequence<int64_t, tile_rows(3)>());
  } else if (strip.columns > kLanes) {
    multiply_rows<2>(strip, target, std::make_integer_sequence<int64_t, tile_rows(2)>());
  } else {
    multiply_rows<1>(strip, target, std::make_integer_sequence<int64_t, tile_rows(1)>());
  }
  if (activation == nullptr) return;
  if (strip.output_stride == strip.columns)
    return activate(*activation, sums.data(), strip.output, strip.columns * strip.height);
  activate(*activation, sums.data(), strip.output, strip.columns, strip.height, strip.output_stride);
}

void gate_rows(const float* gate, float* output, int64_t columns, int64_t height, int64_t stride) {
  for (int64_t row = 0; row < height; ++row, gate += stride, output += stride) {
    for_each_vector(columns, [&](int64_t at, int64_t count) FERRULE_INLINE {
      store(load(output + at, count) * load(gate + at, count), output + at, count);
    });
  }
}

int64_t lanes() { return kLanes; }

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(multiply_strip);
HWY_EXPORT(gate_rows);
HWY_EXPORT(lanes);

int64_t lane_count() { return HWY_DYNAMIC_DISPATCH(lanes)(); }

void multiply(const Strip& strip) {
  HWY_DYNAMIC_DISPATCH(multiply_strip)(strip);
  if (strip.finish.gate != nullptr)
    apply_gate(strip.finish.gate, strip.output, strip.columns, strip.height, strip.output_stride);
}

void apply_gate(const float* gate, float* output, int64_t columns, int64_t height, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(gate_rows)(gate, output, columns, height, stride);
}

}  // namespace ferrule::kernels::simd
#endif
