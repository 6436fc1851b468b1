// The geometry of convolution and pooling, read from a node.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferrule/plugin/node.hpp"

namespace ferrule::kernels {

/// One spatial axis of a convolution.
struct Window {
  int64_t stride = 1;
  int64_t padding = 0;  ///< before the first element; what follows the last is implied by the output's size
  int64_t dilation = 1;
};

struct Convolution {
  std::vector<Window> axes;
  int64_t groups = 1;
  bool is_transposed = false;
};

Convolution convolution_of(const plugin::Node& node);

/// The input positions that one output position pools, all of them inside the input.
struct PoolSpan {
  int64_t begin;
  int64_t end;
  int64_t step;
  int64_t weight;  ///< what the span counts for in an average, which may include padding
};

/// For `count` windows over an axis of that size.
std::vector<PoolSpan> pool_spans(const Window& window, int64_t kernel, int64_t size, int64_t count,
                                 bool counts_padding);

struct Pooling {
  std::vector<PoolSpan> rows;
  std::vector<PoolSpan> columns;
  bool is_maximum = false;
  std::optional<int64_t> divisor;

  int64_t divisor_of(const PoolSpan& row, const PoolSpan& column) const {
    return divisor.value_or(row.weight * column.weight);
  }
};

/// For max_pool2d, avg_pool2d and _adaptive_avg_pool2d.
Pooling pooling_of(const plugin::Node& node);

}  // namespace ferrule::kernels
