#include "kernels/simd/compressed/product.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/simd/compressed/strip.hpp"
#include "kernels/simd/convert.hpp"
#include "kernels/simd/quantize.hpp"
#include "kernels/simd/sharing.hpp"

namespace ferrule::kernels::simd {
namespace {

constexpr int64_t kMostLanes = 16;

int64_t number_size(Arithmetic arithmetic) { return 4 / numbers_in_a_word(arithmetic); }

bool is_one_stretch(const Product& product, const WeightLayout& layout) {
  if (layout.segments > 1 && layout.segment_length % layout.weights_in_a_word() != 0) return false;
  return std::ranges::adjacent_find(product.segments, [&](int64_t segment, int64_t next) {
           return next != segment + product.segment_length;
         }) == product.segments.end();
}

int64_t row_size_of(const WeightLayout& layout, bool is_converted) {
  const bool is_ready =
      layout.arithmetic == Arithmetic::kFloats && layout.segment_length % layout.weights_in_a_word() == 0;
  if (is_converted || is_ready) return 0;
  // Rows that are a multiple of 1 kB apart would share a few sets of the cache.
  const int64_t size = 4 * layout.steps();
  return size % 1024 == 0 ? size + 64 : size;
}

/// Few enough rows to stay in the second-level cache while the weights pass, and enough work to be worth handing out.
Blocking::Size largest_block(const Product& product, const WeightLayout& layout, int64_t panel_blocks) {
  constexpr int64_t kCachedWords = 65536;
  constexpr int64_t kFewestRows = 48;
  constexpr int64_t kFewestSteps = 8192;  // of one row against one strip
  const int64_t rows = std::clamp(kCachedWords / layout.steps(), kFewestRows, kMostCompressedRows);
  const int64_t steps = std::min(rows, product.rows.element_count()) * layout.steps();
  return {rows, std::max<int64_t>(kFewestSteps / steps, 1) * kStripBlocks / panel_blocks};
}

double cycles_to_fetch(const WeightLayout& layout) {
  constexpr double kBytesInACycle = 4;
  return static_cast<double>(layout.size()) / kBytesInACycle;
}

}  // namespace

WeightLayout layout_for(const Product& product, Storage storage, Arithmetic arithmetic, const Extensions& extensions) {
  return {storage,
          arithmetic,
          extensions.is_emulated,
          product.groups,
          product.columns,
          std::ssize(product.segments),
          product.segment_length};
}

double cycles_in(Arithmetic arithmetic, const Product& product) {
  // Without an instruction that adds too, a multiply-add takes two.
  const bool takes_two = arithmetic == Arithmetic::kPairs || arithmetic == Arithmetic::kShortQuads;
  return product.cycles() / numbers_in_a_word(arithmetic) * (takes_two ? 1.3 : 1);
}

int32_t zero_in(Arithmetic arithmetic, DType dtype, int32_t zero_point) {
  if (!is_quads(arithmetic)) return 0;
  return static_cast<int32_t>(zero_point - lowest_of(dtype) + lowest_of(kQuadDType));
}

void convert_left(Arithmetic arithmetic, DType dtype, int32_t zero_point, const void* from, int64_t count, void* to) {
  switch (arithmetic) {
    case Arithmetic::kFloats: return from_floats(DType::kFloat32, static_cast<const float*>(from), count, to);
    case Arithmetic::kBFloat16Pairs: return from_floats(DType::kBFloat16, static_cast<const float*>(from), count, to);
    case Arithmetic::kPairs:
      return widen(dtype, from, count, static_cast<int16_t>(zero_point), static_cast<int16_t*>(to));
    case Arithmetic::kQuads:
    case Arithmetic::kShortQuads: return flip_bits(dtype == kQuadDType ? 0 : 0x80, from, count, to);
  }
}

CompressedMultiplier::CompressedMultiplier(plugin::Host host, const Product& product, const WeightLayout& layout,
                                           bool is_converted)
    : host_(host),
      product_(product),
      layout_(layout),
      is_one_stretch_(is_one_stretch(product, layout)),
      row_size_(row_size_of(layout, is_converted)),
      workers_(workers_for(host, std::max(cycles_in(layout.arithmetic, product), cycles_to_fetch(layout)))),
      // One row waits for memory, so the threads get equal shares of the weights even if that splits a strip.
      panel_blocks_(product.rows.element_count() == 1 ? 1 : kStripBlocks),
      blocking_(product.groups, {product.rows.element_count(), divide_up(layout.blocks(), panel_blocks_)},
                largest_block(product, layout, panel_blocks_), workers_) {
  if (row_size_ > 0 || is_one_stretch_) return;
  // A word of weights may have a whole step of padding, which reads the segment's last word again.
  const int64_t numbers = numbers_in_a_word(layout.arithmetic);
  const int64_t last = (layout.segment_length - 1) / numbers;
  for (const int64_t segment : product.segments) {
    for (int64_t step = 0; step < layout.steps() / layout.segments; ++step)
      steps_.push_back(segment * number_size(layout.arithmetic) + 4 * std::min(step, last));
  }
}

/// Replaces the rows' offsets in the left side, which count numbers, by those in the copy.
void CompressedMultiplier::copy_rows(const LeftSide& left, const Block& block, int64_t* rows, std::byte* copy) const {
  const auto size = static_cast<int64_t>(size_of(left.dtype));
  const int64_t length = is_one_stretch_ ? product_.depth() : product_.segment_length;
  const int64_t segments = is_one_stretch_ ? 1 : layout_.segments;
  const int64_t filled = length * number_size(layout_.arithmetic);
  const int64_t padded = 4 * layout_.steps() / segments;
  const auto* const numbers = static_cast<const std::byte*>(left.numbers);
  const bool may_join_rows = left.zero_point_stride == 0 && filled == row_size_;
  for (int64_t row = 0, count = 1; row < block.height; row += count) {
    for (count = 1; may_join_rows && row + count < block.height && rows[row + count] == rows[row] + count * length;)
      ++count;
    const int32_t zero_point = left.zero_point_of(block.first_row + row);
    const int64_t start = block.group * product_.left_group_stride + rows[row];
    for (int64_t segment = 0; segment < segments; ++segment) {
      std::byte* const to = copy + row * row_size_ + segment * padded;
      convert_left(layout_.arithmetic, left.dtype, zero_point, numbers + (start + product_.segments[segment]) * size,
                   count * length, to);
      if (filled < padded)
        std::memset(to + filled, zero_in(layout_.arithmetic, left.dtype, zero_point), padded - filled);
    }
  }
  for (int64_t row = 0; row < block.height; ++row) rows[row] = row * row_size_;
}

template <class Finishing>
void CompressedMultiplier::run(const LeftSide& left, const std::byte* packed, const int32_t* starts, std::byte* scratch,
                               const Finishing& finishing) const {
  const int64_t blocks = layout_.blocks();
  const int64_t size = number_size(layout_.arithmetic);
  share(host_, workers_, blocking_.count(), [&](Share& items) {
    alignas(64) std::array<int32_t, kMostCompressedRows * kStripBlocks * kMostLanes> sums;
    std::array<int64_t, kMostCompressedRows> rows;
    std::array<int32_t, kMostCompressedRows> zero_points;
    CompressedStrip strip{layout_,
                          packed,
                          0,
                          0,
                          nullptr,
                          rows.data(),
                          0,
                          steps_.empty() ? nullptr : steps_.data(),
                          zero_points.data(),
                          nullptr,
                          sums.data()};
    const auto take_rows = [&](const Block& block) {
      product_.find_rows(block.first_row, block.height, rows.data());
      strip.height = block.height;
      if (row_size_ > 0) {
        std::byte* const copy = scratch + items.worker() * blocking_.most_rows() * row_size_;
        copy_rows(left, block, rows.data(), copy);
        strip.left = copy;
      } else {
        for (int64_t row = 0; row < block.height; ++row) rows[row] *= size;
        strip.left = static_cast<const std::byte*>(left.numbers) +
                     (block.group * product_.left_group_stride + (is_one_stretch_ ? product_.segments[0] : 0)) * size;
      }
      if (!is_quads(layout_.arithmetic) || !layout_.has_scales) return;
      for (int64_t row = 0; row < std::min(block.height + 1, kMostCompressedRows); ++row) {
        const int64_t source = block.first_row + std::min(row, block.height - 1);
        zero_points[row] = zero_in(layout_.arithmetic, left.dtype, left.zero_point_of(source));
      }
    };
    std::pair<int64_t, int64_t> taken{-1, -1};
    while (const std::optional<int64_t> item = items.next()) {
      const Block block = blocking_[*item];
      if (const std::pair place{block.group, block.first_row}; std::exchange(taken, place) != place) take_rows(block);
      const int64_t begin = block.first_panel * panel_blocks_;
      const int64_t end = std::min(block.end_panel * panel_blocks_, blocks);
      for (int64_t first = begin; first < end; first += kStripBlocks) {
        const int64_t column = first * layout_.lanes;
        const int64_t counted = block.group * layout_.columns + column;
        strip.first_block = block.group * blocks + first;
        strip.blocks = std::min(kStripBlocks, end - first);
        strip.is_first = first == begin;
        strip.starts = starts != nullptr ? starts + counted : nullptr;
        block.height == 1 && starts == nullptr&& steps_.empty() ? multiply_one_row(strip) : multiply(strip);
        finishing(
            StripSums{sums.data(), kStripBlocks * layout_.lanes, block.height, counted,
                      std::min(strip.blocks * layout_.lanes, layout_.columns - column), product_.output_row_stride},
            block.first_row,
            block.group * product_.output_group_stride + block.first_row * product_.output_row_stride + column);
      }
    }
  });
}

void CompressedMultiplier::operator()(const LeftSide& left, const std::byte* packed, const Finish& finish,
                                      std::byte* scratch, float* output) const {
  run(left, packed, nullptr, scratch, [&](const StripSums& strip, int64_t first_row, int64_t corner) {
    std::array<float, kMostCompressedRows> scales;
    for (int64_t row = 0; row < strip.height && left.scales != nullptr; ++row)
      scales[row] = left.scales[(first_row + row) * left.scale_stride];
    finish_floats(strip, left.scales != nullptr ? scales.data() : nullptr, finish.from(strip.first_column, corner),
                  output + corner);
  });
}

void CompressedMultiplier::operator()(const LeftSide& left, const std::byte* packed, const Requantization& change,
                                      const std::byte* residual, std::byte* scratch, std::byte* output) const {
  run(left, packed, change.starts.data(), scratch, [&](const StripSums& strip, int64_t /*first_row*/, int64_t corner) {
    requantize(strip, change, residual != nullptr ? residual + corner : nullptr, output + corner);
  });
}

}  // namespace ferrule::kernels::simd
