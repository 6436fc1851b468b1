// How a product is cut into the workgroups of tiled_product.comp.
#pragma once

#include <cstdint>

namespace ferrule::vulkan {

struct Tiling {
  int64_t tile_rows;
  int64_t tiles;
  int64_t splits;  ///< of the depth. More than one need a second kernel, which adds up their sums.
  int64_t split_depth;
};

/// Few large tiles would leave most of a GPU idle, while small tiles and splits do more work in all. This weighs the
/// two.
Tiling tiling_of(int64_t batches, int64_t rows, int64_t columns, int64_t depth);

}  // namespace ferrule::vulkan
