// Float32 matrix products on a packed right side. A convolution is one too: its rows are windows of the input.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferrule/plugin/epilogue.hpp"
#include "ferrule/plugin/host.hpp"
#include "kernels/tensor_view.hpp"

namespace ferrule::kernels::simd {

/// output = activation(sum + bias + residual)
struct Finish {
  const float* bias = nullptr;      ///< one for each column of each group
  const float* residual = nullptr;  ///< laid out as the output, whose buffer it may be
  std::optional<plugin::Activation> activation;
};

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

  int64_t row_offset(int64_t row) const {
    int64_t offset = 0;
    for (int64_t dim = rows.rank - 1; dim >= 0; row /= rows.shape[dim--])
      offset += row % rows.shape[dim] * rows.strides[dim];
    return offset;
  }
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

/// The number of columns that are packed side by side, which depends on the CPU.
int64_t panel_width();

/// The right side is a view of [groups, columns, depth...]; its depth runs in C order.
inline TensorView depth_of(const TensorView& right) { return right.sliced(0, 0, 1).sliced(1, 0, 1); }
size_t packed_size(const TensorView& right);
void pack(plugin::Host host, const TensorView& right, float* packed);

void multiply(plugin::Host host, const Product& product, const float* left, const float* packed, const Finish& finish,
              float* output);

}  // namespace ferrule::kernels::simd
