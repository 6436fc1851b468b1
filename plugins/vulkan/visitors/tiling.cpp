#include "tiling.hpp"

#include <algorithm>
#include <optional>

#include "kernels/simd/strided_loop.hpp"

namespace ferrule::vulkan {
namespace {

constexpr int64_t kTileColumns = 64;
constexpr int64_t kStepsOfATile = 32;

/// In microseconds. The numbers are fitted to the layers of CNNs and transformers on an NVIDIA H200, as Vulkan does not
/// say how many compute units a GPU has. On a smaller one, this splits a little more than it should.
double time_of(const Tiling& tiling, int64_t results) {
  constexpr int64_t kComputeUnits = 132;
  const auto groups_of_a_unit =
      static_cast<double>(kernels::simd::divide_up(tiling.tiles * tiling.splits, kComputeUnits));
  const double turns = static_cast<double>(tiling.split_depth) / kStepsOfATile + 0.8;
  const double multiplying = turns * (0.11 + groups_of_a_unit * (0.19 + 0.015 * static_cast<double>(tiling.tile_rows)));
  if (tiling.splits == 1) return multiplying;
  return multiplying + 4.2 + static_cast<double>(tiling.splits) * (0.003 + 2.2e-6 * static_cast<double>(results));
}

}  // namespace

Tiling tiling_of(int64_t batches, int64_t rows, int64_t columns, int64_t depth) {
  using kernels::simd::divide_up;
  constexpr int64_t kLongestSplit = 4096;  // which keeps the digits of a long sum
  constexpr int64_t kMostOptionalSplits = 64;
  // Beyond this the GPU is full anyway, and more sums would only take memory.
  constexpr int64_t kMostOptionalSums = 1 << 22;
  const int64_t results = batches * rows * columns;
  const int64_t fewest = std::max<int64_t>(divide_up(depth, kLongestSplit), 1);
  const int64_t most = std::max(fewest, std::min(kMostOptionalSplits, kMostOptionalSums / results));
  std::optional<Tiling> best;
  for (const int64_t tile_rows : {64, 32, 16}) {
    const int64_t tiles = batches * divide_up(rows, tile_rows) * divide_up(columns, kTileColumns);
    for (int64_t splits = fewest; splits <= most; ++splits) {
      const int64_t split_depth = std::max<int64_t>(divide_up(depth, splits * kStepsOfATile), 1) * kStepsOfATile;
      const Tiling tiling{tile_rows, tiles, std::max<int64_t>(divide_up(depth, split_depth), 1), split_depth};
      if (!best || time_of(tiling, results) < time_of(*best, results)) best = tiling;
    }
  }
  return best.value();  // NOLINT(bugprone-unchecked-optional-access): each loop has a turn
}

}  // namespace ferrule::vulkan
