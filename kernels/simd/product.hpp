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

/// `groups` independent products of `rows` by `columns`. Strides count floats.
struct Product {
  int64_t groups = 1;
  int64_t columns = 0;

  /// Where the rows of the left side start: one for each index of this view, in C order.
  TensorView rows;
  /// A row is made of stretches of `segment_length` floats, at these distances from its start.
  std::vector<int64_t> segments{0};
  int64_t segment_length = 0;
  int64_t left_group_stride = 0;

  int64_t output_row_stride = 0;
  int64_t output_group_stride = 0;
};

/// The number of columns that are packed side by side, which depends on the CPU.
int64_t panel_width();

/// The right side is a view of [groups, columns, depth...]; its depth runs in C order.
size_t packed_size(const TensorView& right);
void pack(plugin::Host host, const TensorView& right, float* packed);

void multiply(plugin::Host host, const Product& product, const float* left, const float* packed, const Finish& finish,
              float* output);

}  // namespace ferrule::kernels::simd
