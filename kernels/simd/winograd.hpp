// 3x3 convolution by Winograd's method. Tiles of 2x2 or 4x4 outputs take 4/9 or 1/4 of the multiplications, as 16 or
// 36 matrix products, and weights that are larger by the same numbers over 9. Images are float32 and channels-last.
//
// The method mixes all the pixels of a tile, so each output's error follows the largest of them, even one outside its
// window. A tile in which some window has only much smaller pixels is "uneven", and is convolved directly.
#pragma once

#include <optional>
#include <vector>

#include "ferrule/plugin/host.hpp"
#include "kernels/simd/blocking.hpp"
#include "kernels/simd/strip.hpp"
#include "kernels/window.hpp"

namespace ferrule::kernels::simd {

struct Winograd {
  /// The form with the fewest cycles, if the convolution suits one. The views need no data.
  static std::optional<Winograd> best_for(const Convolution& convolution, const TensorView& input,
                                          const TensorView& weight, const TensorView& output);

  /// False for weights whose results must be exact or independent, which no choice of tiles could make them.
  bool suits(const float* weights) const;

  int64_t positions() const { return (side + 2) * (side + 2); }
  int64_t tiles_down() const { return divide_up(output.shape[2], side); }
  int64_t tiles_across() const { return divide_up(output.shape[3], side); }
  int64_t tiles() const { return output.shape[0] * tiles_down() * tiles_across(); }
  double cycles() const;

  /// The packed weights are a plane of panels for each position, then panels for direct convolution, and then the size
  /// of each input channel's largest weight.
  int64_t plane_floats() const { return Panels(weight.shape[0]).padded * weight.shape[1]; }
  int64_t direct_offset() const { return positions() * plane_floats(); }
  int64_t sizes_offset() const { return direct_offset() + 9 * plane_floats(); }
  size_t packed_size() const { return static_cast<size_t>(sizes_offset() + weight.shape[1]) * sizeof(float); }
  void pack(plugin::Host host, const float* weights, float* packed) const;

  int64_t side;  ///< of a tile of outputs
  int64_t top;   ///< the padding
  int64_t left;
  TensorView input;
  TensorView weight;
  TensorView output;
};

/// A Winograd convolution, planned for this CPU and the host's threads.
class WinogradConvolver {
 public:
  struct Buffers {
    const float* input;
    const float* packed;
    Finish finish;
    float* scratch;
    float* output;
  };

  WinogradConvolver(plugin::Host host, const Winograd& shape);

  size_t scratch_floats() const { return static_cast<size_t>(workers_ * floats_for_each()); }
  void operator()(const Buffers& buffers) const;

 private:
  struct Tiles;

  int64_t floats_for_each() const { return shape_.positions() * (2 * input_plane_ + sum_plane_); }
  void read_tiles(const Buffers& buffers, const Block& block, Tiles& tiles) const;
  void convolve_even(const Buffers& buffers, const Block& block, const Tiles& tiles) const;
  void convolve_uneven(const Buffers& buffers, const Block& block, const Tiles& tiles) const;

  plugin::Host host_;
  Winograd shape_;
  Panels panels_;
  int64_t workers_;
  Blocking blocking_;
  int64_t sum_width_;
  int64_t input_plane_;  ///< from one position's [tiles, channels] to the next
  int64_t sum_plane_;
  std::vector<int64_t> rows_;
  std::vector<int64_t> steps_;
  std::vector<int64_t> direct_rows_;  ///< These two are the tables of a strip, for the pixels of uneven tiles.
  std::vector<int64_t> direct_steps_;
};

}  // namespace ferrule::kernels::simd
