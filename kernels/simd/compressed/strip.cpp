#include "kernels/simd/compressed/strip.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/compressed/strip.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/compressed/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kSumStride = kStripBlocks * kLanes;
constexpr int64_t kLongestPass = 4096;
constexpr int64_t kMostPieces = 24;

constexpr auto kConsecutiveSteps = [] {
  std::array<int64_t, kLongestPass> steps{};
  for (int64_t at = 0; at < kLongestPass; ++at) steps[at] = 4 * at;
  return steps;
}();

alignas(64) constexpr std::array<int32_t, kSumStride> kZeros{};

/// Some steps of all the rows against some blocks. The steps are cut into pieces, each of which has one scale.
struct Pass {
  const std::byte* left;
  const int64_t* steps;
  int64_t pieces;
  int64_t piece_steps;
  const std::byte* right;
  int64_t block_stride;  ///< if the form keeps blocks
  /// [pieces, kStripBlocks] vectors, if integer sums are to be scaled and added to floats. Else null.
  const float* scales;
  const int32_t* tallies;  ///< likewise, for quads
  const int32_t* starts;   ///< if they are not
  int64_t start_stride;    ///< from row to row
  int32_t* sums;
};

/// From the weights of one step to the next.
template <class Form>
constexpr int64_t kStepSize = (Form::kKeepsBlocks ? 1 : Form::kWidth) * kVectorSize;

template <class Form, int64_t Width>
constexpr int64_t kTileRows = std::min<int64_t>(std::max(kMostSums, Form::kKeepsBlocks ? 6 * Width : 0) / Width, 6);

template <class Form, int64_t Rows, int64_t Width>
HWY_INLINE void add_step(const std::array<const std::byte*, Rows>& rows, int64_t at, const std::byte* weights,
                         int64_t stride, std::array<Sum, Rows * Width>& sums) {
  constexpr bool kReadsMemory = kMostSums == 12 && requires { Form::add(sums[0], Words(), weights); };
  constexpr int kHeld = kReadsMemory ? std::min<int>(Width, 2) : Width;
  std::array<Words, kHeld> right;
  FERRULE_UNROLL for (int64_t part = 0; part < kHeld; ++part) right[part] = load_words(weights + part * stride);
  FERRULE_UNROLL for (int64_t row = 0; row < Rows; ++row) {
    const Words left = broadcast_word(rows[row] + at);
    FERRULE_UNROLL for (int64_t part = 0; part < kHeld; ++part) Form::add(sums[row * Width + part], left, right[part]);
    if constexpr (kHeld < Width) {
      FERRULE_UNROLL for (int64_t part = kHeld; part < Width; ++part) {
        Form::add(sums[row * Width + part], left, weights + part * stride);
      }
    }
  }
}

template <class Form, int64_t Rows, int64_t Width>
HWY_INLINE void start_sums(const CompressedStrip& strip, const Pass& pass, int64_t first, int64_t piece, bool is_scaled,
                           std::array<Sum, Rows * Width>& sums) {
  if constexpr (Form::kIsQuads) {
    if (is_scaled) {
      FERRULE_UNROLL for (int64_t row = 0; row < Rows; ++row) {
        const Words zeros = Form::zeros_for(strip.zero_points[first + row]);
        FERRULE_UNROLL for (int64_t part = 0; part < Width; ++part) {
          sums[row * Width + part] = Form::start(Form::excess(zeros, load_words(pass.tallies + piece + part * kLanes)));
        }
      }
      return;
    }
  }
  const int32_t* starts = pass.starts + first * pass.start_stride;
  FERRULE_UNROLL for (int64_t row = 0; row < Rows; ++row, starts += pass.start_stride) {
    FERRULE_UNROLL for (int64_t part = 0; part < Width; ++part) {
      sums[row * Width + part] = Form::start(load_words(starts + part * kLanes));
    }
  }
}

/// Works on the tiles of `Rows` rows by `Width` blocks from one row to another. The last may repeat the strip's last
/// row.
template <class Form, int64_t Rows, int64_t Width>
HWY_NOINLINE void multiply_tiles(const CompressedStrip& strip, const Pass& pass, int64_t first, int64_t end,
                                 Lookahead& lookahead) {
  Lookahead ahead = lookahead;
  const int64_t stride = Form::kKeepsBlocks ? pass.block_stride : kVectorSize;
  const bool is_scaled = Form::kKind == Arithmetic::kShortQuads || (Form::kIsInteger && pass.scales != nullptr);
  for (; first < end; first += Rows) {
    std::array<const std::byte*, Rows> rows;
    FERRULE_UNROLL for (int64_t row = 0; row < Rows; ++row) {
      rows[row] = pass.left + strip.rows[std::min(first + row, strip.height - 1)];
      keep_in_register(rows[row]);
    }
    const std::byte* weights = pass.right;
    const int64_t* step = pass.steps;
    for (int64_t piece = 0; piece < pass.pieces * kSumStride; piece += kSumStride) {
      std::array<Sum, Rows * Width> sums;
      start_sums<Form, Rows, Width>(strip, pass, first, piece, is_scaled, sums);

      for (const int64_t* last = step + pass.piece_steps / 4 * 4; step != last;
           step += 4, weights += 4 * kStepSize<Form>) {
        FERRULE_UNROLL for (int64_t at = 0; at < 4; ++at) {
          if (at % 2 == 0) ahead.advance();
          add_step<Form, Rows, Width>(rows, step[at], weights + at * kStepSize<Form>, stride, sums);
        }
      }
      for (const int64_t* last = step + pass.piece_steps % 4; step != last; ++step, weights += kStepSize<Form>)
        add_step<Form, Rows, Width>(rows, *step, weights, stride, sums);

      int32_t* const results = pass.sums + first * kSumStride;
      const auto result_at = [&](int64_t at)
                                 FERRULE_INLINE { return results + at / Width * kSumStride + at % Width * kLanes; };
      if (is_scaled) {
        FERRULE_UNROLL for (int64_t at = 0; at < Rows * Width; ++at) {
          const Vector total =
              hn::MulAdd(hn::ConvertTo(kTag, Form::total(sums[at])), load(pass.scales + piece + at % Width * kLanes),
                         floats_in(load_words(result_at(at))));
          store_words(bits_of(total), result_at(at));
        }
      } else {
        FERRULE_UNROLL for (int64_t at = 0; at < Rows * Width; ++at) store_words(Form::total(sums[at]), result_at(at));
      }
    }
  }
  lookahead = ahead;
}

template <class Form, int64_t Width>
void run_pass(const CompressedStrip& strip, const Pass& pass, int64_t width, Lookahead& ahead) {
  if constexpr (Width > 1) {
    if (width < Width) return run_pass<Form, Width - 1>(strip, pass, width, ahead);
  }
  constexpr int64_t kRows = kTileRows<Form, Width>;
  const int64_t rest = strip.height % kRows;
  const int64_t whole = rest > (kRows > 4 ? 4 : 2) ? strip.height : strip.height - rest;
  multiply_tiles<Form, kRows, Width>(strip, pass, 0, whole, ahead);
  if (whole == strip.height) return;
  if constexpr (kRows > 4) {
    if (rest > 2) return multiply_tiles<Form, 4, Width>(strip, pass, whole, strip.height, ahead);
  }
  multiply_tiles<Form, 2, Width>(strip, pass, whole, strip.height, ahead);
}

/// Weights in the form that the arithmetic takes, with half the first-level cache left for the rows.
template <class Form>
struct Slice {
  static constexpr int64_t kSteps = std::min<int64_t>(16384 / (Form::kWidth * kVectorSize), 512);

  static constexpr int64_t kBlockStride = Form::kKeepsBlocks ? kSteps * kVectorSize : kVectorSize;

  alignas(64) std::array<std::byte, kSteps * Form::kWidth * kVectorSize> weights;
  alignas(64) std::array<float, kMostPieces * kSumStride> scales;
  alignas(64) std::array<int32_t, kMostPieces * kSumStride> tallies;
};

/// Some words of each of some runs.
struct Pieces {
  int64_t first_run;
  int64_t count;
  int64_t first_word;
  int64_t words;
};

template <class Form, class Packing>
HWY_NOINLINE void unpack_block(const CompressedStrip& strip, int64_t block, const Pieces pieces, int64_t place,
                               Slice<Form>& slice) {
  const WeightLayout& layout = strip.layout;
  const int64_t run_size = layout.run_size();
  const bool has_scales = layout.has_scales;
  const int8_t* const zero_points = strip.zero_points_of_block(block);
  const std::byte* run = strip.block(block) + pieces.first_run * run_size;
  std::byte* to = &slice.weights[place * slice.kBlockStride];
  for (int64_t piece = 0; piece < pieces.count; ++piece, run += run_size) {
    const Words spread = Packing::template spread<Form>(zero_points, pieces.first_run + piece);
    const Vector scale = has_scales ? floats_in(load_words(run + run_size - kVectorSize)) : splat(1);
    Sum sum = Form::start(hn::Zero(kWordTag));  // NOLINT(misc-const-correctness): only quads change it
    const std::byte* words = run + pieces.first_word * kVectorSize;
    for (const std::byte* end = words + pieces.words * kVectorSize; words != end; words += kVectorSize) {
      std::array<Words, Packing::template kSteps<Form>> steps;
      for_each_constant<steps.size()>(
          [&](auto step) FERRULE_INLINE { steps[step] = Packing::template unpack<Form, step>(words, spread); });
      FERRULE_UNROLL for (size_t step = 0; step < steps.size(); ++step, to += kStepSize<Form>) {
        if constexpr (Form::kIsQuads) Form::tally(sum, steps[step]);
        store_words(Form::kKind == Arithmetic::kFloats ? bits_of(floats_in(steps[step]) * scale) : steps[step], to);
      }
    }
    store(scale, &slice.scales[piece * kSumStride + place * kLanes]);
    store_words(sum.main, &slice.tallies[piece * kSumStride + place * kLanes]);
  }
}

template <class Form>
void multiply_blocks(const CompressedStrip& strip, int64_t block, int64_t width) {
  const WeightLayout& layout = strip.layout;
  const int64_t steps_in_a_word = layout.steps_in_a_word();
  const int64_t run_words = layout.run_words();
  const int64_t runs = layout.runs();
  const int64_t block_size = layout.block_size();
  const bool is_scaled = Form::kIsInteger && layout.has_scales;
  const bool is_ready = Form::kKeepsBlocks && steps_in_a_word == 1 && !layout.has_scales;
  const int64_t most_words = is_ready ? kLongestPass : Slice<Form>::kSteps / steps_in_a_word;
  const int64_t most_runs = std::clamp<int64_t>(most_words / run_words, 1, kMostPieces);

  Slice<Form> slice;
  Pass pass{};
  pass.sums = static_cast<int32_t*>(strip.sums) + block * kLanes;
  pass.starts = strip.starts != nullptr ? strip.starts + block * kLanes : kZeros.data();
  pass.scales = is_scaled ? slice.scales.data() : nullptr;
  pass.tallies = slice.tallies.data();
  // NOLINTNEXTLINE(misc-const-correctness): the tiles advance it
  Lookahead ahead{reinterpret_cast<uintptr_t>(strip.block(block + width)),
                  static_cast<uintptr_t>(divide_up(
                      2 * width * block_size,
                      runs * run_words * steps_in_a_word * divide_up(strip.height, kTileRows<Form, Form::kWidth>)))};
  for (int64_t run = 0; run < runs; run += most_runs) {
    for (int64_t word = 0; word < run_words; word += most_words) {
      const Pieces pieces{run, std::min(most_runs, runs - run), word, std::min(most_words, run_words - word)};
      const int64_t step = (run * run_words + word) * steps_in_a_word;
      pass.left = strip.steps != nullptr ? strip.left : strip.left + 4 * step;
      pass.steps = strip.steps != nullptr ? strip.steps + step : kConsecutiveSteps.data();
      pass.pieces = is_scaled ? pieces.count : 1;
      pass.piece_steps = pieces.words * steps_in_a_word * (is_scaled ? 1 : pieces.count);
      pass.right = is_ready ? strip.block(block) + word * kVectorSize : slice.weights.data();
      pass.block_stride = is_ready ? block_size : slice.kBlockStride;
      for (int64_t place = 0; place < width && !is_ready; ++place) {
        with_packing<Form>(layout, [&]<class Packing>(Packing) {
          unpack_block<Form, Packing>(strip, block + place, pieces, place, slice);
        });
      }
      run_pass<Form, Form::kWidth>(strip, pass, width, ahead);
      if (is_scaled) continue;
      pass.starts = pass.sums;
      pass.start_stride = kSumStride;
    }
  }
}

void multiply_strip(const CompressedStrip& strip) {
  with_form(strip.layout, [&]<class Form>(Form) {
    if (Form::kIsInteger && strip.layout.has_scales)
      std::fill_n(static_cast<int32_t*>(strip.sums), std::min(strip.height + 1, kMostCompressedRows) * kSumStride, 0);
    for (int64_t block = 0; block < strip.blocks; block += Form::kWidth)
      multiply_blocks<Form>(strip, block, std::min(Form::kWidth, strip.blocks - block));
  });
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(multiply_strip);

void multiply(const CompressedStrip& strip) { HWY_DYNAMIC_DISPATCH(multiply_strip)(strip); }

}  // namespace ferrule::kernels::simd
#endif
