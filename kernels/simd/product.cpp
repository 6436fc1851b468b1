#include "kernels/simd/product.hpp"

#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/strided_loop.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

/// Twelve sums, two vectors of the right side and one of the left fill all but one of AVX2's registers.
constexpr int64_t kTileRows = 6;
constexpr int64_t kPanel = 2 * kLanes;
/// Few enough rows of the left side to stay in cache while the panels pass.
constexpr int64_t kBlockRows = 16 * kTileRows;

struct Tile {
  const float* const* rows;
  const float* panel;
  int64_t columns;
  const float* bias;
  const float* residual;
  float* output;
};

template <int64_t Rows>
void multiply_tile(const Product& product, const Tile& tile, const plugin::Activation* clamping) {
  std::array<std::array<Vector, 2>, Rows> sums;
#pragma GCC unroll 6
  for (auto& pair : sums) pair = {splat(0), splat(0)};
  const float* panel = tile.panel;
  for (const int64_t segment : product.segments) {
    std::array<const float*, Rows> rows;
#pragma GCC unroll 6
    for (int64_t row = 0; row < Rows; ++row) rows[row] = tile.rows[row] + segment;
    for (int64_t at = 0, length = product.segment_length; at < length; ++at, panel += kPanel) {
      const Vector first = load(panel);
      const Vector second = load(panel + kLanes);
#pragma GCC unroll 6
      for (int64_t row = 0; row < Rows; ++row) {
        const Vector left = splat(rows[row][at]);
        sums[row][0] = hn::MulAdd(left, first, sums[row][0]);
        sums[row][1] = hn::MulAdd(left, second, sums[row][1]);
      }
    }
  }
#pragma GCC unroll 2
  for (int64_t half = 0; half < 2; ++half) {
    const int64_t count = tile.columns - half * kLanes;
    if (count <= 0) break;
    const Vector bias = tile.bias != nullptr ? load(tile.bias + half * kLanes, count) : splat(0);
#pragma GCC unroll 6
    for (int64_t row = 0; row < Rows; ++row) {
      const int64_t at = row * product.output_row_stride + half * kLanes;
      Vector result = sums[row][half] + bias;
      if (tile.residual != nullptr) result = result + load(tile.residual + at, count);
      if (clamping != nullptr) result = clamp(result, clamping->low, clamping->high);
      store(result, tile.output + at, count);
    }
  }
}

/// One item is one panel against one block of rows.
void multiply_items(const Product& product, int64_t begin, int64_t end, const float* left, const float* packed,
                    const Finish& finish, float* output) {
  constexpr std::array kTiles{&multiply_tile<1>, &multiply_tile<2>, &multiply_tile<3>,
                              &multiply_tile<4>, &multiply_tile<5>, &multiply_tile<6>};
  const int64_t row_count = product.rows.element_count();
  const int64_t panels = divide_up(product.columns, kPanel);
  const int64_t blocks = divide_up(row_count, kBlockRows);
  const int64_t panel_size = std::ssize(product.segments) * product.segment_length * kPanel;
  const plugin::Activation* activation = finish.activation ? &*finish.activation : nullptr;
  const plugin::Activation* clamping =
      activation != nullptr && activation->kind == plugin::Activation::Kind::kClamp ? activation : nullptr;

  std::array<const float*, kBlockRows> rows{};
  for (int64_t item = begin; item < end; ++item) {
    const int64_t panel = item % panels;
    const int64_t block = item / panels % blocks;
    const int64_t group = item / panels / blocks;
    // Blocks of equal height give the threads equal work.
    const int64_t first_row = row_count * block / blocks;
    const int64_t height = row_count * (block + 1) / blocks - first_row;
    for (int64_t row = 0; row < height && (item == begin || panel == 0); ++row) {
      rows[row] = left + group * product.left_group_stride + product.row_offset(first_row + row);
    }
    const int64_t column = panel * kPanel;
    const int64_t width = std::min(kPanel, product.columns - column);
    const int64_t corner = group * product.output_group_stride + first_row * product.output_row_stride + column;
    const float* bias = finish.bias != nullptr ? finish.bias + group * product.columns + column : nullptr;
    for (int64_t row = 0; row < height; row += kTileRows) {
      const int64_t at = corner + row * product.output_row_stride;
      const Tile tile{&rows[row],
                      packed + (group * panels + panel) * panel_size,
                      width,
                      bias,
                      finish.residual != nullptr ? finish.residual + at : nullptr,
                      output + at};
      kTiles[std::min(kTileRows, height - row) - 1](product, tile, clamping);
    }
    for (int64_t row = 0; row < height && activation != clamping; ++row) {
      float* results = output + corner + row * product.output_row_stride;
      apply(*activation, results, results, width);
    }
  }
}

void multiply_all(plugin::Host host, const Product& product, const float* left, const float* packed,
                  const Finish& finish, float* output) {
  const int64_t rows = product.rows.element_count();
  const int64_t items = product.groups * divide_up(rows, kBlockRows) * divide_up(product.columns, kPanel);
  const int64_t work = std::min(rows, kBlockRows) * std::ssize(product.segments) * product.segment_length * 2;
  host.parallel_for(items, grain_for(work), [&](int64_t begin, int64_t end) {
    multiply_items(product, begin, end, left, packed, finish, output);
  });
}

int64_t width_of_panel() { return kPanel; }

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(multiply_all);
HWY_EXPORT(width_of_panel);

int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(width_of_panel)(); }

size_t packed_size(const TensorView& right) {
  const int64_t width = panel_width();
  return static_cast<size_t>(right.shape[0] * divide_up(right.shape[1], width) * width *
                             depth_of(right).element_count()) *
         sizeof(float);
}

void pack(plugin::Host host, const TensorView& right, float* packed) {
  const int64_t width = panel_width();
  const int64_t panels = divide_up(right.shape[1], width);
  const TensorView depth = depth_of(right);
  const int64_t panel_size = depth.element_count() * width;
  host.parallel_for(right.shape[0] * panels, grain_for(panel_size), [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t first = panel % panels * width;
      const int64_t count = std::min(width, right.shape[1] - first);
      const float* corner =
          static_cast<const float*>(right.data) + panel / panels * right.strides[0] + first * right.strides[1];
      float* target = packed + panel * panel_size;
      for_each_index(depth, [&](const Index& index) {
        const float* source = corner + depth.offset_of(index);
        for (int64_t column = 0; column < width; ++column)
          *target++ = column < count ? source[column * right.strides[1]] : 0;
      });
    }
  });
}

void multiply(plugin::Host host, const Product& product, const float* left, const float* packed, const Finish& finish,
              float* output) {
  HWY_DYNAMIC_DISPATCH(multiply_all)(host, product, left, packed, finish, output);
}

}  // namespace ferrule::kernels::simd
#endif
