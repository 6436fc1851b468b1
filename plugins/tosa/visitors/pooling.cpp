#include <algorithm>

#include "kernels/window.hpp"
#include "requantize.hpp"
#include "visitors/window.hpp"

namespace ferrule::tosa {
namespace {

/// Fits the input to the node's windows, of which `padding` is still to be added.
Attributes windows_of(const Node& node, Term& input, const Ints& padding) {
  Attributes attributes{.kernel = node.integers("kernel_size"), .stride = node.integers("stride")};
  for (int64_t axis = 0; axis < 2; ++axis) {
    input = fit_windows(input, axis + 1, node.output().size(axis + 2), attributes.kernel[axis], attributes.stride[axis],
                        padding[axis], attributes.pad);
  }
  return attributes;
}

/// MAX_POOL2D has no dilation, so the elements of each window are first put side by side.
Term dilated_max_pool(const Node& node, Term input) {
  const kernels::Pooling pooling = kernels::pooling_of(node);
  const Ints kernel = node.integers("kernel_size");
  for (int64_t axis = 0; axis < 2; ++axis) {
    Ints positions;
    for (const kernels::PoolSpan& span : axis == 0 ? pooling.rows : pooling.columns) {
      require(span.begin < span.end, "a window lies wholly in the padding");
      for (int64_t tap = 0, at = span.begin; tap < kernel[axis]; ++tap, at += span.step)
        positions.push_back(at < span.end ? at : span.begin);
    }
    input = input.pick(axis + 1, positions);
  }
  return input.apply(Op::MAX_POOL2D, {}, {.kernel = kernel, .stride = kernel, .pad = {0, 0, 0, 0}});
}

void visit_max_pool(NodeWriter& tosa, const Node& node) {
  const DimOrder order = channels_last_order(4);
  const Value self = node.value("self");
  Term input = tosa.take(self, order);
  if (node.integers("dilation") != Ints{1, 1})
    return tosa.give(node.output(), order, as_result(node, dilated_max_pool(node, input), self));
  const Attributes windows = windows_of(node, input, node.integers("padding"));
  tosa.give(node.output(), order, as_result(node, input.apply(Op::MAX_POOL2D, {}, windows), self));
}

/// The average of each window's elements that are not padding, times the factor.
Term average(const Node& node, Term input, Attributes windows, double factor = 1) {
  const Value self = node.value("self");
  const Term zero_point = input.list(input.type(), {zero_point_of(node, self)});
  if (!node.is_quantized()) {
    windows.accumulator = Type::FP32;
    const Term mean = input.apply(Op::AVG_POOL2D, {zero_point, zero_point}, windows);
    return factor == 1 ? mean : in_float32([&](Term x) { return x * factor; }, mean);
  }
  windows.accumulator = Type::INT32;
  const double scale = self.quantization().scale();
  if (factor == 1 && scale <= node.output().quantization().scale())
    return as_result(node, input.apply(Op::AVG_POOL2D, {zero_point, zero_point}, windows), self);

  // AVG_POOL2D rounds at the input's scale, which is too coarse here. A convolution with ones gives the exact sums.
  require(std::ranges::max(windows.pad) == 0, "it cannot average windows of different sizes to a finer scale");
  const Ints shape{windows.kernel[0], windows.kernel[1], input.size(3), 1};
  const Term ones = input.constant(Type::INT8, shape, std::vector<double>(element_count(shape), 1));
  const Type sum_type = input.type() == Type::INT16 ? Type::INT48 : Type::INT32;
  const Term sums =
      input.apply(Op::DEPTHWISE_CONV2D,
                  {ones, input.list(sum_type, std::vector<double>(shape[2])), zero_point, input.list(Type::INT8, {0})},
                  {.stride = windows.stride, .dilation = {1, 1}, .pad = windows.pad, .accumulator = sum_type});
  const auto count = static_cast<double>(element_count(windows.kernel));
  return quantize_as(node.output(), sums, {scale * factor / count}, count * reach_of(self));
}

void visit_average_pool(NodeWriter& tosa, const Node& node) {
  const DimOrder order = channels_last_order(4);
  const Value self = node.value("self");
  const double zero_point = zero_point_of(node, self);
  Term input = tosa.take(self, order);
  Ints padding = node.integers("padding");
  // AVG_POOL2D never counts its own padding.
  if (node.flag("count_include_pad")) {
    input = input.pad({0, 0, padding[0], padding[0], padding[1], padding[1], 0, 0}, zero_point);
    padding = {0, 0};
  }
  Attributes windows = windows_of(node, input, padding);
  double factor = 1;
  if (node.has("divisor_override")) {
    require(node.integer("divisor_override") > 0 || !node.is_quantized(), "RESCALE cannot change the sign");
    input = input.pad({0, 0, windows.pad[0], windows.pad[1], windows.pad[2], windows.pad[3], 0, 0}, zero_point);
    windows.pad = {0, 0, 0, 0};
    factor = static_cast<double>(element_count(windows.kernel)) / node.number("divisor_override");
  }
  tosa.give(node.output(), order, average(node, input, windows, factor));
}

/// The windows are uneven, so each is a pool of its own.
void visit_adaptive_pool(NodeWriter& tosa, const Node& node) {
  constexpr size_t kMostWindows = 4096;
  const DimOrder order = channels_last_order(4);
  const Term input = tosa.take(node.value("self"), order);
  const kernels::Pooling pooling = kernels::pooling_of(node);
  require(pooling.rows.size() * pooling.columns.size() <= kMostWindows, "it takes at most ", kMostWindows,
          " uneven windows");
  std::vector<Term> rows;
  for (const kernels::PoolSpan& row : pooling.rows) {
    const Term band = input.slice(1, row.begin, row.weight);
    std::vector<Term> cells;
    cells.reserve(pooling.columns.size());
    for (const kernels::PoolSpan& column : pooling.columns) {
      cells.push_back(average(node, band.slice(2, column.begin, column.weight),
                              {.kernel = {row.weight, column.weight}, .stride = {1, 1}, .pad = {0, 0, 0, 0}}));
    }
    rows.push_back(concatenate(cells, 2));
  }
  tosa.give(node.output(), order, concatenate(rows, 1));
}

}  // namespace

std::vector<Row> pooling_visitors() {
  return {
      {{"aten.max_pool2d.default"}, visit_max_pool, Op::MAX_POOL2D, kTosaFloats | kNarrowIntegers, true},
      {{"aten.avg_pool2d.default"}, visit_average_pool, Op::AVG_POOL2D, kTosaFloats, true},
      {{"aten._adaptive_avg_pool2d.default"}, visit_adaptive_pool, Op::AVG_POOL2D, kTosaFloats, true},
  };
}

}  // namespace ferrule::tosa
