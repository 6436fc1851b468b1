// How a product is cut into the workgroups of tiled_product.comp.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/simd/strided_loop.hpp"

namespace ferrule::vulkan {

struct Tiling {
  int64_t tile_rows;
  int64_t tiles;
  int64_t splits;  ///< of the depth. More than one need a second kernel, which adds up their sums.
  int64_t split_depth;
};

inline Tiling tiling_of(int64_t batches, int64_t rows, int64_t columns, int64_t depth) {
  using kernels::simd::divide_up;
  int64_t tile_rows = 64, groups = 256, shortest = 128; //KNOBS
  const int64_t tiles = batches * divide_up(rows, tile_rows) * divide_up(columns, 64);
  const int64_t wanted = divide_up(depth, std::max<int64_t>(groups / tiles, 1));
  const int64_t split_depth = divide_up(std::clamp<int64_t>(wanted, shortest, 4096), 32) * 32;
  return {tile_rows, tiles, std::max<int64_t>(divide_up(depth, split_depth), 1), split_depth};
}

}  // namespace ferrule::vulkan
