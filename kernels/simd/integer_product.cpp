#include "kernels/simd/integer_product.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/simd/sharing.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/integer_product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

// A panel holds, for each two steps of depth, the two numbers of each column side by side.
constexpr int64_t kTileRows = 6;
constexpr int64_t kPanel = 2 * kLanes;

using Wide = hn::ScalableTag<int32_t>;
using TileSums = std::array<std::array<int32_t, kPanel>, kTileRows>;

template <int64_t Rows>
HWY_NOINLINE void multiply_tile(const IntegerStrip& strip, int64_t first, TileSums& results) {
  std::array<const int16_t*, Rows> rows;
  FERRULE_UNROLL for (int64_t row = 0; row < Rows; ++row) {
    rows[row] = strip.left + strip.rows[first + row];
    keep_in_register(rows[row]);
  }
  const int16_t* panel = strip.panel;
#if HWY_TARGET == HWY_SCALAR  // whose vectors cannot hold a pair
  results = {};
  for (const int64_t at : strip.steps) {
    for (int64_t place = 0; place < Rows * kPanel; ++place) {
      const int16_t* pair = rows[place / kPanel] + at;
      const int16_t* weights = panel + 2 * (place % kPanel);
      int32_t& sum = results[place / kPanel][place % kPanel];
      sum = static_cast<int32_t>(int64_t{sum} + pair[0] * weights[0] + pair[1] * weights[1]);
    }
    panel += 2 * kPanel;
  }
#else
  const hn::ScalableTag<int16_t> narrow;
  std::array<hn::Vec<Wide>, 2 * Rows> sums;
  std::array<hn::Vec<Wide>, 2 * Rows> spares;  // Some targets need a second accumulator.
  FERRULE_UNROLL for (int64_t at = 0; at < 2 * Rows; ++at) sums[at] = spares[at] = hn::Zero(Wide());
  for (const int64_t at : strip.steps) {
    const std::array right{hn::LoadU(narrow, panel), hn::LoadU(narrow, panel + kPanel)};
    FERRULE_UNROLL for (int64_t row = 0; row < Rows; ++row) {
      int32_t pair = 0;
      std::memcpy(&pair, rows[row] + at, sizeof(pair));
      const auto left = hn::BitCast(narrow, hn::Set(Wide(), pair));
      FERRULE_UNROLL for (int64_t place = 2 * row; place < 2 * row + 2; ++place) {
        auto sum = hn::ReorderWidenMulAccumulate(Wide(), left, right[place % 2], sums[place], spares[place]);
#if HWY_TARGET == HWY_AVX2
        asm volatile("" : "+x"(sum.raw));  // GCC would do all the multiplications first, and run out of registers.
#endif
        sums[place] = sum;
      }
    }
    panel += 2 * kPanel;
  }
  FERRULE_UNROLL for (int64_t at = 0; at < 2 * Rows; ++at) {
    hn::StoreU(hn::RearrangeToOddPlusEven(sums[at], spares[at]), Wide(), &results[at / 2][at % 2 * kLanes]);
  }
#endif
}

void write_sums(const IntegerStrip& strip, int64_t first, int64_t height, const TileSums& sums) {
  for (int64_t row = 0; row < height; ++row) {
    int32_t* to = strip.sums + (first + row) * strip.output_stride;
    for (int64_t at = 0; at < strip.columns; ++at)
      to[at] = static_cast<int32_t>(int64_t{sums[row][at]} +
                                    (strip.bias != nullptr ? strip.bias[strip.first_column + at] : 0));
  }
}

void multiply_integers(const IntegerStrip& strip) {
  static constexpr std::array kByHeight{&multiply_tile<1>, &multiply_tile<2>, &multiply_tile<3>,
                                        &multiply_tile<4>, &multiply_tile<5>, &multiply_tile<6>};
  TileSums sums;  // NOLINT(misc-const-correctness): the tiles write it
  for (int64_t first = 0; first < strip.height; first += kTileRows) {
    const int64_t height = std::min(kTileRows, strip.height - first);
    kByHeight[height - 1](strip, first, sums);
    write_sums(strip, first, height, sums);
  }
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(multiply_integers);

namespace {

constexpr int64_t kMostRows = 96;

int64_t panel_width() { return 2 * lane_count(); }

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

IntegerMultiplier::IntegerMultiplier(plugin::Host host, const Product& product)
    : host_(host),
      product_(product),
      steps_(product.steps(2)),
      workers_(workers_for(host, product.cycles())),
      blocking_(product.groups, {product.rows.element_count(), divide_up(product.columns, panel_width())},
                {kMostRows, 1024 / (product.depth() + 1) + 1}, workers_) {}

void IntegerMultiplier::operator()(const int16_t* left, const int16_t* packed, const int32_t* bias,
                                   int32_t* output) const {
  const int64_t width = panel_width();
  const int64_t panels = divide_up(product_.columns, width);
  share(host_, workers_, blocking_.count(), [&](Share& items) {
    std::array<int64_t, kMostRows> rows;
    while (const std::optional<int64_t> item = items.next()) {
      const auto [group, first_row, height, first_panel, end_panel] = blocking_[*item];
      product_.find_rows(first_row, height, rows.data());
      for (int64_t panel = first_panel; panel < end_panel; ++panel) {
        const int64_t corner =
            group * product_.output_group_stride + first_row * product_.output_row_stride + panel * width;
        const IntegerStrip strip{left + group * product_.left_group_stride,
                                 rows.data(),
                                 height,
                                 steps_,
                                 packed + (group * panels + panel) * std::ssize(steps_) * 2 * width,
                                 group * product_.columns + panel * width,
                                 std::min(width, product_.columns - panel * width),
                                 product_.output_row_stride,
                                 bias,
                                 output + corner};
        HWY_DYNAMIC_DISPATCH(multiply_integers)(strip);
      }
    }
  });
}

}  // namespace ferrule::kernels::simd
#endif
