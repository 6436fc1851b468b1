// Convolution, matrix products, pooling and resizing. The library's images are channels-last.
#include <algorithm>
#include <cmath>

#include "kernels/window.hpp"
#include "visitors/visitors.hpp"

namespace ferrule::xnnpack {
namespace {

using kernels::TensorView;

bool is_per_channel(const Node& node, Value weight) { return node.is_quantized() && weight.quantization().axis >= 0; }

/// Adds a layer's filter, whose output channels run along `dim` of the shape, and any bias to the operation's inputs.
void add_weights(Builder& xnn, const Node& node, Operation& operation, Value weight, const TensorView& view,
                 const Ints& shape, size_t dim, const std::optional<Value>& bias) {
  require(weight.is_constant() && (!bias || bias->is_constant()),
          "this XNNPACK takes only constant weights and biases here, not ones computed at run time");
  const auto type_for = [&](Value value, size_t channel_dim) -> Type {
    if (!node.is_quantized()) return {};
    const Quantization quantization = value.quantization();
    require(value.dtype() != DType::kUInt8 && value.dtype() != DType::kInt16 &&
                std::ranges::count(quantization.zero_points, 0) == std::ssize(quantization.zero_points),
            "XNNPACK takes only int8 weights with the zero point 0");
    return {value.dtype(),
            {quantization.scales.begin(), quantization.scales.end()},
            0,
            quantization.axis < 0 ? std::nullopt : std::optional(channel_dim)};
  };
  operation.inputs.push_back(xnn.take_weight(weight, view, type_for(weight, dim), shape));
  if (bias) operation.inputs.push_back(xnn.take_weight(*bias, view_of(*bias), type_for(*bias, 0), bias->shape()));
}

void visit_convolution(Builder& xnn, const Node& node) {
  const kernels::Convolution geometry = kernels::convolution_of(node);
  const Value input = node.value("input");
  const Value weight = node.value("weight");
  require(input.rank() <= 4, "XNNPACK has no 3-D convolution");
  const bool is_flat = input.rank() == 3;
  const int64_t groups = geometry.groups;
  const int64_t outputs = node.output().size(1);
  const DimOrder order = channels_last_order(input.rank());
  Operation operation{
      .kind = Kind::Convolution,
      .inputs = {xnn.take(input, order, {input.size(0), is_flat ? 1 : input.size(2), input.size(-1), input.size(1)})},
      .groups = groups};
  Window& window = operation.window;
  for (size_t given = 0; given < geometry.axes.size(); ++given) {
    const size_t axis = is_flat ? 1 : given;
    window.size[axis] = weight.size(static_cast<int64_t>(given) + 2);
    window.stride[axis] = geometry.axes[given].stride;
    window.dilation[axis] = geometry.axes[given].dilation;
    window.before[axis] = window.after[axis] = geometry.axes[given].padding;
    window.extra[axis] = node.integers("output_padding")[given];
  }
  const TensorView taps = is_flat ? view_of(weight).unsqueezed(2) : view_of(weight);
  TensorView view = taps.permuted(Ints{0, 2, 3, 1});
  Ints shape{outputs, window.size[0], window.size[1], input.size(1) / groups};
  if (geometry.is_transposed) {
    require(!is_per_channel(node, weight), "XNNPACK's transposed convolution takes one scale for all channels");
    operation.kind = Kind::Deconvolution;
    // [groups * inputs, outputs, height, width] as [groups, outputs, height, width, inputs]
    view = taps.permuted(Ints{1, 2, 3, 0}).sliced(3, 0, shape[3]).unsqueezed(0);
    view.shape[0] = groups;
    view.strides[0] = shape[3] * taps.strides[0];
  } else if (groups > 1 && shape[3] == 1) {
    operation.kind = Kind::Depthwise;
    view = taps.permuted(Ints{1, 2, 3, 0});
    std::swap(shape[0], shape[3]);
  }
  add_weights(xnn, node, operation, weight, view, shape, operation.kind == Kind::Depthwise ? 3 : 0,
              node.optional_value("bias"));
  give_clamped(xnn, node, order, operation);
}

void visit_fully_connected(Builder& xnn, const Node& node) {
  const auto [left, right, bias, is_right_transposed, sizes] = matrix_product_of(node);
  const DimOrder order = contiguous_order(left.rank());
  const TensorView by_output = view_of(right).permuted(is_right_transposed ? Ints{0, 1} : Ints{1, 0});
  Operation operation{.kind = Kind::FullyConnected, .inputs = {}, .flags = is_right_transposed ? 0 : kTransposeWeights};
  if (is_per_channel(node, right) && !xnn.is_recent()) {
    // Here only a convolution has a scale for each channel.
    operation = {.kind = Kind::Convolution, .inputs = {xnn.take(left, order, {1, sizes.rows, 1, sizes.depth})}};
    add_weights(xnn, node, operation, right, by_output, {sizes.columns, 1, 1, sizes.depth}, 0, bias);
  } else if (is_per_channel(node, right)) {
    operation = {.kind = Kind::FullyConnected, .inputs = {xnn.take(left, order)}};
    add_weights(xnn, node, operation, right, by_output, {sizes.columns, sizes.depth}, 0, bias);
  } else if (xnn.is_recent() && !node.is_quantized() && !(right.is_constant() && (!bias || bias->is_constant()))) {
    // The flag gives wrong sums with weights that arrive at run time, so they are transposed beforehand.
    operation.flags = 0;
    operation.inputs = {xnn.take(left, order), xnn.take(right, is_right_transposed ? DimOrder{0, 1} : DimOrder{1, 0})};

    if (bias) operation.inputs.push_back(xnn.take(*bias, {0}));
  } else {
    operation.inputs = {xnn.take(left, order)};
    add_weights(xnn, node, operation, right, view_of(right), right.shape(), 0, bias);
  }
  give_clamped(xnn, node, order, operation);
}

void visit_batch_product(Builder& xnn, const Node& node) {
  const DimOrder order = contiguous_order(3);
  xnn.give(node.output(), order,
           xnn.add({.kind = Kind::BatchProduct,
                    .inputs = {xnn.take(node.value("self"), order), xnn.take(node.value("mat2"), order)}}));
}

/// With ceil_mode, the last window hangs over the padding.
Window window_of(const Node& node, const Ints& image, const Ints& padding) {
  Window window;
  for (size_t axis = 0; axis < 2; ++axis) {
    window.size[axis] = node.integers("kernel_size")[axis];
    window.stride[axis] = node.integers("stride")[axis];
    if (node.target() == "aten.max_pool2d.default") window.dilation[axis] = node.integers("dilation")[axis];
    const int64_t count = node.output().size(static_cast<int64_t>(axis) + 2);
    const int64_t covered = (count - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] + 1;
    window.before[axis] = padding[axis];
    window.after[axis] = std::max<int64_t>(covered - padding[axis] - image[axis + 1], 0);
  }
  return window;
}

void visit_max_pool(Builder& xnn, const Node& node) {
  const DimOrder order = channels_last_order(4);
  const TensorId input = xnn.take(node.value("self"), order);
  const Operation operation{
      .kind = Kind::MaxPool, .inputs = {input}, .window = window_of(node, xnn[input].shape, node.integers("padding"))};
  const Window& window = operation.window;
  require(std::ranges::max(window.dilation) == 1 ||
              std::max(std::ranges::max(window.before), std::ranges::max(window.after)) == 0,
          "XNNPACK reads the wrong pixels when a dilated window meets padding");
  require(!xnn.is_recent() || (window.stride[0] <= window.size[0] && window.stride[1] <= window.size[1]),
          "this XNNPACK takes no stride above the window's size");
  if (xnn[input].type == type_of(node.output())) return give_clamped(xnn, node, order, operation);
  give_requantized(xnn, result_of(node), order, xnn.add(operation));
}

void visit_average_pool(Builder& xnn, const Node& node) {
  require(!node.has("divisor_override"), "XNNPACK's average has no divisor of its own");
  const DimOrder order = channels_last_order(4);
  TensorId input = xnn.take(node.value("self"), order);
  Ints padding = node.integers("padding");
  // The library never counts its own padding.
  if (node.flag("count_include_pad") && padding != Ints{0, 0}) {
    const Ints around{0, padding[0], padding[1], 0};
    input = xnn.add({.kind = Kind::Pad, .inputs = {input}, .first = around, .second = around});
    padding = {0, 0};
  }
  give_clamped(xnn, node, order,
               {.kind = Kind::AveragePool, .inputs = {input}, .window = window_of(node, xnn[input].shape, padding)});
}

/// A global average pool, of an image whose pixels are the dims to reduce.
void visit_mean(Builder& xnn, const Node& node) {
  const Value self = node.value("self");
  const Ints dims = node.integers("dim");
  const auto is_reduced = [&](int32_t dim) { return std::ranges::count(dims, dim) > 0; };
  DimOrder order = self.rank() == 4 && dims == Ints{2, 3} ? channels_last_order(4) : self.order();
  const auto first = std::ranges::find_if(order, is_reduced);
  const auto end = std::stable_partition(first, order.end(), is_reduced);
  const auto count = [&](auto from, auto to) {
    return std::accumulate(from, to, int64_t{1},
                           [&](int64_t product, int32_t dim) { return product * self.size(dim); });
  };
  const TensorId image =
      xnn.take(self, order,
               {count(order.begin(), first), count(first, first + 1), count(first + 1, end), count(end, order.end())});
  const TensorId mean =
      xnn.add({.kind = Kind::GlobalAverage, .inputs = {image}, .flags = kKeepDims}, type_of(node.output()));
  give_requantized(xnn, result_of(node), node.flag("keepdim") ? order : order_without(order, dims), mean);
}

void visit_resize(Builder& xnn, const Node& node) {
  const Value input = node.value("input");
  const Value result = node.output();
  require(input.rank() == 4, "XNNPACK resizes only 2-D images");
  const bool aligns_corners = node.flag("align_corners");
  for (int64_t dim = 2; dim < 4 && node.has("scale_factors") && !aligns_corners; ++dim) {
    const double exact = static_cast<double>(input.size(dim)) * node.argument("scale_factors").reals[dim - 2];
    require(
        input.size(dim) == result.size(dim) || std::abs(exact / static_cast<double>(result.size(dim)) - 1) < 0x1p-22,
        "XNNPACK goes by sizes, and the scale factor does not give a whole one");
  }
  // Rounding at the input's scale must not show at the result's.
  require(type_of(input).scales <= type_of(result).scales, "it cannot resize to a finer scale");
  const DimOrder order = channels_last_order(4);
  const Operation resize{.kind = Kind::Resize,
                         .inputs = {xnn.take(input, order)},
                         .first = {result.size(2), result.size(3)},
                         .flags = aligns_corners ? kAlignCorners : 0};
  give_requantized(xnn, result_of(node), order, xnn.add(resize));
}

}  // namespace

std::vector<Row> layer_visitors() {
  using enum Kind;
  return {
      {"aten.convolution.default", visit_convolution, Convolution, kFloat32, true},
      {"aten.linear.default", visit_fully_connected, FullyConnected, kFloat32, true},
      {"aten.addmm.default", visit_fully_connected, FullyConnected, kFloat32, true},
      {"aten.mm.default", visit_fully_connected, FullyConnected, kFloat32, true},
      {"aten.bmm.default", visit_batch_product, BatchProduct},
      {"aten.max_pool2d.default", visit_max_pool, MaxPool, kFloat32, true},
      {"aten.avg_pool2d.default", visit_average_pool, AveragePool},
      {"aten.mean.dim", visit_mean, GlobalAverage, kFloat32, true},
      {"aten.upsample_bilinear2d.vec", visit_resize, Resize, kFloat32, true},
  };
}

}  // namespace ferrule::xnnpack
