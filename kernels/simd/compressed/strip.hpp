// Some rows against a few blocks of compressed weights, on the calling thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/simd/compressed/weights.hpp"

namespace ferrule::kernels::simd {

inline constexpr int64_t kStripBlocks = 4;
inline constexpr int64_t kMostCompressedRows = 96;

/// The left side is words of the layout's arithmetic. Offsets count bytes.
struct CompressedStrip {
  const WeightLayout& layout;
  const std::byte* packed;
  int64_t first_block;  ///< counted through all groups
  int64_t blocks;

  const std::byte* left;
  const int64_t* rows;
  int64_t height;
  const int64_t* steps;  ///< from the start of a row to each of its words; null if they follow each other
  /// For quads with scales: what stands for zero in each row.
  const int32_t* zero_points;

  /// For integers without scales: what the sum of each of the strip's columns starts from.
  const int32_t* starts;
  /// Room for [kMostCompressedRows, kStripBlocks * lanes]. They are int32 for integers without scales, else floats.
  void* sums;
  bool is_first = false;  ///< True if no earlier strip has begun to fetch these weights.

  const std::byte* block(int64_t index) const { return packed + (first_block + index) * layout.block_size(); }
  const int8_t* zero_points_of_block(int64_t index) const {
    if (!layout.has_zero_points) return nullptr;
    return reinterpret_cast<const int8_t*>(packed + layout.zero_points_offset()) +
           (first_block + index) * layout.runs() * layout.lanes;
  }
};

/// Unpacks a slice of the weights at a time into the first-level cache, where all the rows read it.
void multiply(const CompressedStrip& strip);

/// For one row whose words follow each other, and float sums. Unpacks each weight straight into its multiply-add.
void multiply_one_row(const CompressedStrip& strip);

}  // namespace ferrule::kernels::simd
