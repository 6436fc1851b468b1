#include "kernels/window.hpp"

#include <algorithm>

namespace ferrule::kernels {
namespace {

std::vector<PoolSpan> spans_of(const plugin::Node& node, int64_t axis, bool is_maximum) {
  const int64_t size = node.value("self").size(axis + 2);
  const int64_t count = node.output().size(axis + 2);
  if (node.target() == "aten._adaptive_avg_pool2d.default") {
    std::vector<PoolSpan> spans;
    for (int64_t index = 0; index < count; ++index) {
      const int64_t begin = index * size / count;
      const int64_t end = ((index + 1) * size + count - 1) / count;
      spans.push_back({begin, end, 1, end - begin});
    }
    return spans;
  }
  const Window window{node.integers("stride")[axis], node.integers("padding")[axis],
                      is_maximum ? node.integers("dilation")[axis] : 1};
  return pool_spans(window, node.integers("kernel_size")[axis], size, count,
                    !is_maximum && node.flag("count_include_pad"));
}

}  // namespace

std::vector<PoolSpan> pool_spans(const Window& window, int64_t kernel, int64_t size, int64_t count,
                                 bool counts_padding) {
  const auto [stride, padding, step] = window;
  std::vector<PoolSpan> spans;
  for (int64_t index = 0; index < count; ++index) {
    const int64_t start = index * stride - padding;
    // With ceil_mode a window can hang over the padding too, and that part never counts.
    const int64_t stop = std::min(start + (kernel - 1) * step + 1, size + padding);
    const int64_t begin = start < 0 ? start + (step - 1 - start) / step * step : start;
    const int64_t end = std::min(stop, size);
    spans.push_back({begin, end, step, counts_padding ? stop - start : end - begin});
  }
  return spans;
}

Convolution convolution_of(const plugin::Node& node) {
  Convolution convolution{{}, node.integer("groups"), node.flag("transposed")};
  for (size_t axis = 0; axis + 2 < node.output().rank(); ++axis) {
    convolution.axes.push_back(
        {node.integers("stride")[axis], node.integers("padding")[axis], node.integers("dilation")[axis]});
  }
  return convolution;
}

Pooling pooling_of(const plugin::Node& node) {
  const bool is_maximum = node.target() == "aten.max_pool2d.default";
  Pooling pooling{spans_of(node, 0, is_maximum), spans_of(node, 1, is_maximum), is_maximum, {}};
  if (node.target() == "aten.avg_pool2d.default" && node.has("divisor_override"))
    pooling.divisor = node.integer("divisor_override");
  return pooling;
}

}  // namespace ferrule::kernels
