#include "kernels/simd/convolution.hpp"

#include <vector>

namespace ferrule::kernels::simd {

Product product_of(const Convolution& convolution, const TensorView& image, const TensorView& weight,
                   const TensorView& output) {
  const int64_t columns = output.shape[1] / convolution.groups;
  const int64_t last = weight.rank - 1;
  const bool is_channels_last = image.strides[1] == 1;
  // Without groups or dilation, a whole row of the window is one stretch of memory.
  const bool joins_row = is_channels_last && image.strides[last] == weight.shape[1] && convolution.groups == 1 &&
                         convolution.axes.back().dilation == 1;
  Product product{.groups = convolution.groups,
                  .columns = columns,
                  .rows = {image.dtype, last, {output.shape[0]}, {image.strides[0]}},
                  .segments = {},
                  .segment_length = (is_channels_last ? weight.shape[1] : 1) * (joins_row ? weight.shape[last] : 1),
                  .left_group_stride = weight.shape[1] * image.strides[1],
                  .output_row_stride = output.shape[1],
                  .output_group_stride = columns};
  TensorView taps{image.dtype, last};
  taps.shape[last - 1] = is_channels_last ? 1 : weight.shape[1];
  taps.strides[last - 1] = image.strides[1];
  for (int64_t dim = 2; dim <= last; ++dim) {
    const Window& window = convolution.axes[dim - 2];
    product.rows.shape[dim - 1] = output.shape[dim];
    product.rows.strides[dim - 1] = image.strides[dim] * window.stride;
    taps.shape[dim - 2] = dim == last && joins_row ? 1 : weight.shape[dim];
    taps.strides[dim - 2] = image.strides[dim] * window.dilation;
  }
  for_each_index(taps, [&](const Index& tap) { product.segments.push_back(taps.offset_of(tap)); });
  return product;
}

TensorView filters_of(const Convolution& convolution, const TensorView& weight) {
  const DimOrder order = channels_last_order(weight.rank);
  TensorView filters = weight.permuted(std::vector<int64_t>(order.begin(), order.end())).unsqueezed(0);
  filters.shape[0] = convolution.groups;
  filters.shape[1] /= convolution.groups;
  filters.strides[0] = filters.shape[1] * filters.strides[1];
  return filters;
}

}  // namespace ferrule::kernels::simd
