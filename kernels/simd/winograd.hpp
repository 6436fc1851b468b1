// 3x3 convolution by Winograd's method. Tiles of 2x2 or 4x4 outputs take 4/9 or 1/4 of the multiplications, as 16 or
// 36 matrix products, and weights that are larger by the same numbers over 9. Images are float32 and channels-last.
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

  int64_t positions() const { return (side + 2) * (side + 2); }
  int64_t tiles_down() const { return divide_up(output.shape[2], side); }
  int64_t tiles_across() const { return divide_up(output.shape[3], side); }
  int64_t tiles() const { return output.shape[0] * tiles_down() * tiles_across(); }
  double cycles() const;

  size_t packed_size() const;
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
    const float* weights;  ///< as given; read only for a tile whose results are not finite
    const float* packed;
    Finish finish;
    float* scratch;
    float* output;
  };

  WinogradConvolver(plugin::Host host, const Winograd& shape);

  size_t scratch_floats() const { return static_cast<size_t>(workers_ * floats_for_each()); }
  void operator()(const Buffers& buffers) const;

 private:
  int64_t floats_for_each() const { return shape_.positions() * (input_plane_ + sum_plane_); }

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
};

}  // namespace ferrule::kernels::simd
