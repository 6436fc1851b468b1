// Weights of 4, 8 or 16 bits, packed for products without being widened.
//
// The unit is a word of 32 bits, which holds 8, 4 or 2 weights that follow each other in one column. A block is as many
// columns as a vector has lanes, and lies in one piece: a vector of words for each step down the columns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ferrule/plugin/host.hpp"
#include "kernels/simd/product.hpp"

namespace ferrule::kernels::simd {

enum class Storage : uint8_t { kInt4, kInt8, kFloat16, kBFloat16 };

/// What one multiply-add takes from a word of each side.
enum class Arithmetic : uint8_t {
  kFloats,         ///< one float32
  kBFloat16Pairs,  ///< two bfloat16, summed in float32
  kPairs,          ///< two int16, each a number less its zero point, summed in int32 so that nothing saturates
  kQuads,          ///< four bytes, summed in int32; those of the left side are of kQuadDType
  kShortQuads,  ///< the same in int16, for x86 without VNNI: runs of up to 32 symmetric 4-bit weights cannot saturate
};

#if defined(__aarch64__)
inline constexpr DType kQuadDType = DType::kInt8;
#else
inline constexpr DType kQuadDType = DType::kUInt8;
#endif

constexpr int width_of(Storage storage) {
  if (storage == Storage::kInt4) return 4;
  return storage == Storage::kInt8 ? 8 : 16;
}

constexpr bool is_quads(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::kQuads || arithmetic == Arithmetic::kShortQuads;
}

inline constexpr int64_t kLongestShortRun = 32;
/// Whether the chosen instruction set has kShortQuads.
inline bool has_short_quads() { return kQuadDType == DType::kUInt8 && lane_count() >= 8; }

constexpr int numbers_in_a_word(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::kFloats) return 1;
  return is_quads(arithmetic) ? 4 : 2;
}

struct WeightLayout {
  Storage storage;
  Arithmetic arithmetic;
  bool is_emulated;  ///< see Extensions

  // These are the product's. Each segment is padded to whole words.
  int64_t groups;
  int64_t columns;
  int64_t segments;
  int64_t segment_length;

  /// A run is a stretch of a column with one scale and zero point: a segment if there are scales, or else the column.
  /// A vector of scales follows each run's words. The zero points are int8, and lie behind all the blocks.
  bool has_scales = false;
  bool has_zero_points = false;
  int64_t lanes = lane_count();

  int64_t weights_in_a_word() const { return 32 / width_of(storage); }
  /// A step is one multiply-add for each column, and takes one word of the left side.
  int64_t steps_in_a_word() const { return weights_in_a_word() / numbers_in_a_word(arithmetic); }
  int64_t segment_words() const { return divide_up(segment_length, weights_in_a_word()); }
  int64_t steps() const { return segments * segment_words() * steps_in_a_word(); }
  int64_t runs() const { return has_scales ? segments : 1; }
  int64_t run_words() const { return segment_words() * segments / runs(); }

  int64_t blocks() const { return divide_up(columns, lanes); }  ///< of each group
  int64_t run_size() const { return (run_words() + (has_scales ? 1 : 0)) * lanes * 4; }
  int64_t block_size() const { return runs() * run_size(); }
  int64_t zero_points_offset() const { return groups * blocks() * block_size(); }
  size_t size() const { return zero_points_offset() + (has_zero_points ? groups * blocks() * runs() * lanes : 0); }

  /// Tells layouts apart, for the name of a packing.
  std::string name() const;
};

struct WeightSource {
  /// [groups, columns, depth...], as for `pack`. uint8 counts as int8 less 128, and float32 is rounded to bfloat16.
  TensorView numbers;
  /// The view counts four-bit numbers in two's complement, of which a byte holds the earlier in its low half.
  bool is_nibbles = false;
  /// Both are [columns of all groups, runs], if the layout has them.
  std::vector<float> scales{};
  std::vector<int8_t> zero_points{};
};

void pack(plugin::Host host, const WeightLayout& layout, const WeightSource& source, std::byte* packed);

/// The sum of each column of each group, for int8 or uint8 numbers.
void sum_columns(plugin::Host host, const TensorView& numbers, int32_t* sums);

}  // namespace ferrule::kernels::simd
