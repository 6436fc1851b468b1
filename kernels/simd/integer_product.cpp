#include "kernels/simd/integer_product.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/simd/strided_loop.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/integer_product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

// A panel holds, for each two steps of depth, the two numbers of each column side by side.
constexpr int64_t kTileRows = 4;
constexpr int64_t kPanel = 2 * kLanes;
constexpr int64_t kBlockRows = 24 * kTileRows;

using TileSums = std::array<std::array<int32_t, kPanel>, kTileRows>;

void multiply_tile(const Product& product, const int16_t* const* rows, const int16_t* panel, TileSums& results) {
#if HWY_TARGET == HWY_SCALAR  // whose vectors cannot hold a pair
  results = {};
  for (const int64_t segment : product.segments) {
    for (int64_t at = 0; at < product.segment_length; at += 2, panel += 2 * kPanel) {
      for (int64_t row = 0; row < kTileRows; ++row) {
        const int16_t* pair = rows[row] + segment + at;
        for (int64_t column = 0; column < kPanel; ++column) {
          results[row][column] = static_cast<int32_t>(int64_t{results[row][column]} + pair[0] * panel[2 * column] +
                                                      pair[1] * panel[2 * column + 1]);
        }
      }
    }
  }
#else
  const hn::ScalableTag<int32_t> wide;
  const hn::ScalableTag<int16_t> narrow;
  // Some targets need a second accumulator.
  std::array<std::array<std::array<hn::Vec<decltype(wide)>, 2>, 2>, kTileRows> sums;
#pragma GCC unroll 4
  for (auto& row : sums) row[0] = row[1] = {hn::Zero(wide), hn::Zero(wide)};
  for (const int64_t segment : product.segments) {
    for (int64_t at = segment, end = segment + product.segment_length; at < end; at += 2, panel += 2 * kPanel) {
      const auto first = hn::LoadU(narrow, panel);
      const auto second = hn::LoadU(narrow, panel + kPanel);
#pragma GCC unroll 4
      for (int64_t row = 0; row < kTileRows; ++row) {
        int32_t pair = 0;
        std::memcpy(&pair, rows[row] + at, sizeof(pair));
        const auto left = hn::BitCast(narrow, hn::Set(wide, pair));
        sums[row][0][0] = hn::ReorderWidenMulAccumulate(wide, left, first, sums[row][0][0], sums[row][0][1]);
        sums[row][1][0] = hn::ReorderWidenMulAccumulate(wide, left, second, sums[row][1][0], sums[row][1][1]);
      }
    }
  }
#pragma GCC unroll 4
  for (int64_t row = 0; row < kTileRows; ++row) {
    hn::StoreU(hn::RearrangeToOddPlusEven(sums[row][0][0], sums[row][0][1]), wide, results[row].data());
    hn::StoreU(hn::RearrangeToOddPlusEven(sums[row][1][0], sums[row][1][1]), wide, results[row].data() + kLanes);
  }
#endif
}

/// One item is one panel against one block of rows.
void multiply_items(const Product& product, int64_t begin, int64_t end, const int16_t* left, const int16_t* packed,
                    const int32_t* bias, int32_t* output) {
  const hn::ScalableTag<int32_t> wide;
  const int64_t row_count = product.rows.element_count();
  const int64_t panels = divide_up(product.columns, kPanel);
  const int64_t blocks = divide_up(row_count, kBlockRows);
  const int64_t panel_size = std::ssize(product.segments) * divide_up(product.segment_length, 2) * 2 * kPanel;
  std::array<const int16_t*, kBlockRows> rows{};
  for (int64_t item = begin; item < end; ++item) {
    const int64_t panel = item % panels;
    const int64_t first_row = item / panels % blocks * kBlockRows;
    const int64_t group = item / panels / blocks;
    const int64_t height = std::min(kBlockRows, row_count - first_row);
    // The last tile repeats the last row.
    for (int64_t row = 0; row < divide_up(height, kTileRows) * kTileRows && (item == begin || panel == 0); ++row)
      rows[row] = left + group * product.left_group_stride + product.row_offset(first_row + std::min(row, height - 1));

    const int64_t column = panel * kPanel;
    const int64_t width = std::min(kPanel, product.columns - column);
    std::array<int32_t, kPanel> addends{};
    if (bias != nullptr) std::copy_n(bias + group * product.columns + column, width, addends.begin());
    int32_t* to = output + group * product.output_group_stride + first_row * product.output_row_stride + column;
    TileSums sums;
    for (int64_t row = 0; row < height; ++row, to += product.output_row_stride) {
      if (row % kTileRows == 0)
        multiply_tile(product, &rows[row], packed + (group * panels + panel) * panel_size, sums);
      int32_t* const results = sums[row % kTileRows].data();
      for (int64_t at = 0; at < kPanel; at += kLanes)
        hn::StoreU(hn::LoadU(wide, results + at) + hn::LoadU(wide, &addends[at]), wide,
                   (width == kPanel ? to : results) + at);
      if (width < kPanel) std::copy_n(results, width, to);
    }
  }
}

void multiply_integers(plugin::Host host, const Product& product, const int16_t* left, const int16_t* packed,
                       const int32_t* bias, int32_t* output) {
  const int64_t rows = product.rows.element_count();
  const int64_t items = product.groups * divide_up(rows, kBlockRows) * divide_up(product.columns, kPanel);
  const int64_t work = std::min(rows, kBlockRows) * std::ssize(product.segments) * product.segment_length * 2;
  host.parallel_for(items, grain_for(work), [&](int64_t begin, int64_t end) {
    multiply_items(product, begin, end, left, packed, bias, output);
  });
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(multiply_integers);

namespace {

int64_t panel_size_of(const TensorView& right, int64_t segment_length) {
  return depth_of(right).element_count() / segment_length * divide_up(segment_length, 2) * 2 * panel_width();
}

}  // namespace

size_t packed_integer_size(const TensorView& right, int64_t segment_length) {
  return static_cast<size_t>(right.shape[0] * divide_up(right.shape[1], panel_width()) *
                             panel_size_of(right, segment_length)) *
         sizeof(int16_t);
}

void pack_integers(plugin::Host host, const TensorView& right, int64_t segment_length, int16_t* packed) {
  const int64_t width = panel_width();
  const int64_t panels = divide_up(right.shape[1], width);
  const int64_t panel_size = panel_size_of(right, segment_length);
  const TensorView depth = depth_of(right);
  host.parallel_for(right.shape[0] * panels, grain_for(panel_size), [&](int64_t begin, int64_t end) {
    std::fill(packed + begin * panel_size, packed + end * panel_size, int16_t{0});
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t first = panel % panels * width;
      const int64_t count = std::min(width, right.shape[1] - first);
      const int16_t* corner =
          static_cast<const int16_t*>(right.data) + panel / panels * right.strides[0] + first * right.strides[1];
      int64_t step = 0;
      for_each_index(depth, [&](const Index& index) {
        const int64_t at = step / segment_length * (segment_length + segment_length % 2) + step % segment_length;
        int16_t* target = packed + panel * panel_size + at / 2 * 2 * width + at % 2;
        const int16_t* source = corner + depth.offset_of(index);
        for (int64_t column = 0; column < count; ++column) target[2 * column] = source[column * right.strides[1]];
        ++step;
      });
    }
  });
}

void multiply(plugin::Host host, const Product& product, const int16_t* left, const int16_t* packed,
              const int32_t* bias, int32_t* output) {
  HWY_DYNAMIC_DISPATCH(multiply_integers)(host, product, left, packed, bias, output);
}

}  // namespace ferrule::kernels::simd
#endif
