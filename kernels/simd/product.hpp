// Float32 matrix products on a packed right side. A convolution is one too: its rows are windows of the input.
#pragma once

#include <cstdint>

#include <vector>

#include "ferrule/plugin/host.hpp"
#include "kernels/simd/blocking.hpp"
#include "kernels/simd/strip.hpp"
#include "kernels/tensor_view.hpp"

namespace ferrule::kernels::simd {

/// `groups` independent products of `rows` by `columns`. Strides count elements.
struct Product {
  int64_t groups = 1;
  int64_t columns = 0;

  /// Where the rows of the left side start: one for each index of this view, in C order.
  TensorView rows;
  /// A row is made of stretches of `segment_length` elements, at these distances from its start.
  std::vector<int64_t> segments{0};
  int64_t segment_length = 0;
  int64_t left_group_stride = 0;

  int64_t output_row_stride = 0;
  int64_t output_group_stride = 0;

  int64_t depth() const { return std::ssize(segments) * segment_length; }
  /// From the start of a row to every `stride`-th element of each segment.
  std::vector<int64_t> steps(int64_t stride) const;
  /// Writes where `count` rows start.
  void find_rows(int64_t first, int64_t count, int64_t* starts) const;
  /// What one core needs for it in float32.
  double cycles() const;
};

/// [batch, rows, depth] in C order, into [batch, rows, columns].
inline Product product_of(int64_t batch, int64_t rows, int64_t depth, int64_t columns) {
  return {.groups = batch,
          .columns = columns,
          .rows = {DType::kFloat32, 1, {rows}, {depth}},
          .segment_length = depth,
          .left_group_stride = rows * depth,
          .output_row_stride = columns,
          .output_group_stride = rows * columns};
}

/// The right side is a view of [groups, columns, depth...]; its depth runs in C order.
inline TensorView depth_of(const TensorView& right) { return right.sliced(0, 0, 1).sliced(1, 0, 1); }
size_t packed_size(const TensorView& right);
void pack(plugin::Host host, const TensorView& right, float* packed);

/// A product, planned for this CPU and the host's threads.
class Multiplier {
 public:
  Multiplier(plugin::Host host, const Product& product);

  void operator()(const float* left, const float* packed, const Finish& finish, float* output) const;
  /// Only some rows of a product without groups, on the calling thread. The output and the residual start with them.
  void multiply_rows(int64_t first, int64_t count, const float* left, const float* packed, const Finish& finish,
                     float* output) const;

 private:
  /// The output and the residual start at the block's first row.
  void multiply_block(const Block& block, const float* left, const float* packed, const Finish& finish,
                      float* output) const;

  plugin::Host host_;
  Product product_;
  Panels panels_;
  std::vector<int64_t> steps_;  ///< none for a row of one segment
  int64_t pass_depth_;
  int64_t workers_;
  Blocking blocking_;
};

}  // namespace ferrule::kernels::simd
