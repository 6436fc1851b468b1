#include "kernels/simd/compressed/strip.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/compressed/one_row.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/compressed/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

/// The blocks are read side by side: memory delivers more to several streams, and their sums do not wait for each
/// other.
template <class Form, class Packing>
HWY_NOINLINE void multiply_row_as(const CompressedStrip& strip) {
  constexpr int kSteps = Packing::template kSteps<Form>;
  constexpr int64_t kMostExactWords = 4096;  // No int32 sum of so many can wrap.
  const WeightLayout& layout = strip.layout;
  const int64_t run_words = layout.run_words();
  const bool has_scales = layout.has_scales;
  const int64_t scale_size = has_scales ? kVectorSize : 0;
  const int64_t block_size = layout.block_size();

  std::array<const std::byte*, kStripBlocks> blocks;
  std::array<const int8_t*, kStripBlocks> zero_points;
  std::array<Vector, kStripBlocks> totals;
  FERRULE_UNROLL for (int64_t block = 0; block < kStripBlocks; ++block) {
    blocks[block] = strip.block(std::min(block, strip.blocks - 1));
    zero_points[block] = strip.zero_points_of_block(std::min(block, strip.blocks - 1));
    totals[block] = splat(0);
  }
  // Past the end of each block, the prefetching goes on in the next strip's.
  constexpr int64_t kAhead = 1024;
  const auto fetch_ahead_of = [&](int64_t at) FERRULE_INLINE {
    const int64_t place = at + kAhead + (at + kAhead < block_size ? 0 : (kStripBlocks - 1) * block_size);
    FERRULE_UNROLL for (int64_t block = 0; block < kStripBlocks; ++block) {
      prefetch(reinterpret_cast<uintptr_t>(blocks[block]) + place);
    }
  };
  for (int64_t at = -kAhead; at < 0 && strip.is_first; at += 64) fetch_ahead_of(at);
  // NOLINTNEXTLINE(misc-const-correctness): only quads change it
  [[maybe_unused]] Words zeros = hn::Zero(kWordTag);
  if constexpr (Form::kIsQuads) zeros = Form::zeros_for(strip.zero_points[0]);
  const std::byte* left = strip.left + strip.rows[0];
  int64_t at = 0;
  for (int64_t run = 0, runs = layout.runs(); run < runs; ++run, at += scale_size) {
    const int64_t run_end = at + run_words * kVectorSize;
    if (has_scales) fetch_ahead_of(run_end);
    std::array<Words, kStripBlocks> spreads;
    FERRULE_UNROLL for (int64_t block = 0; block < kStripBlocks; ++block) {
      spreads[block] = Packing::template spread<Form>(zero_points[block], run);
    }
    while (at < run_end) {
      std::array<Sum, kStripBlocks> sums;
      std::array<Sum, kStripBlocks> tallies;
      FERRULE_UNROLL for (int64_t block = 0; block < kStripBlocks; ++block) {
        sums[block] = tallies[block] = Form::start(hn::Zero(kWordTag));
      }
      for (const int64_t end = std::min(run_end, at + kMostExactWords * kVectorSize); at < end;
           at += kVectorSize, left += 4 * kSteps) {
        fetch_ahead_of(at);
        for_each_constant<kSteps>([&](auto step) FERRULE_INLINE {
          const Words factor = broadcast_word(left + 4 * step);
          FERRULE_UNROLL for (int64_t block = 0; block < kStripBlocks; ++block) {
            const Words weights = Packing::template unpack<Form, step>(blocks[block] + at, spreads[block]);
            Form::add(sums[block], factor, weights);
            if constexpr (Form::kIsQuads) Form::tally(tallies[block], weights);
          }
        });
      }
      FERRULE_UNROLL for (int64_t block = 0; block < kStripBlocks; ++block) {
        if constexpr (Form::kIsQuads)
          sums[block].main = Form::plus(sums[block].main, Form::excess(zeros, tallies[block].main));
        const Words sum = Form::total(sums[block]);
        const Vector scale = has_scales ? floats_in(load_words(blocks[block] + run_end)) : splat(1);
        totals[block] = hn::MulAdd(Form::kIsInteger ? hn::ConvertTo(kTag, sum) : floats_in(sum), scale, totals[block]);
      }
    }
  }
  FERRULE_UNROLL for (int64_t block = 0; block < kStripBlocks; ++block) {
    store(totals[block], static_cast<float*>(strip.sums) + block * kLanes);
  }
}

void multiply_row(const CompressedStrip& strip) {
  with_form(strip.layout, [&]<class Form>(Form) {
    with_packing<Form>(strip.layout, [&]<class Packing>(Packing) { multiply_row_as<Form, Packing>(strip); });
  });
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(multiply_row);

void multiply_one_row(const CompressedStrip& strip) { HWY_DYNAMIC_DISPATCH(multiply_row)(strip); }

}  // namespace ferrule::kernels::simd
#endif
