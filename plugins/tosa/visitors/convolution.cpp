// Convolution, and matrix products, which an NPU also runs best as convolutions.
#include <algorithm>
#include <cmath>
#include <optional>

#include "kernels/window.hpp"
#include "requantize.hpp"
#include "visitors/window.hpp"

namespace ferrule::tosa {
namespace {

/// What convolutions and matrix products share: zero points, the type of the sums, the bias and the way back.
class Layer {
 public:
  Layer(const Node& node, Value input, Value weight, const std::optional<Value>& bias)
      : node_(node), input_(input), weight_(weight), bias_(bias) {}

  Type sum_type() const {
    if (!node_.is_quantized()) return type_of(input_.dtype());
    return input_.dtype() == DType::kInt16 ? Type::INT48 : Type::INT32;
  }
  Type accumulator() const { return node_.is_quantized() ? sum_type() : Type::FP32; }

  /// The last two inputs of the operator.
  std::vector<TensorId> with_zero_points(std::vector<TensorId> inputs, Term input, Term weight) const {
    inputs.push_back(input.list(input.type(), {zero_point_of(node_, input_)}));
    inputs.push_back(input.list(weight.type(), {zero_point_of(node_, weight_)}));
    return inputs;
  }

  /// TOSA needs one, in the type of the sums. That of an integer node is a constant.
  Term bias(NodeWriter& tosa, int64_t first, int64_t count) const {
    if (bias_ && sum_type() != Type::INT48) return tosa.take(*bias_).slice(0, first, count);
    std::vector<double> numbers(static_cast<size_t>(count));
    if (bias_) std::copy_n(bias_->constant<int32_t>() + first, count, numbers.begin());
    return {tosa.builder(), tosa.builder().add_constant(sum_type(), {count}, numbers)};
  }

  /// The sums are of the output channels from `first` on, which run along their last dim.
  Term finish(Term sums, int64_t first = 0) const {
    if (!node_.is_quantized()) return sums.cast(sum_type());
    const std::vector<double> weight_scales = weight_.quantization().scales;
    const double input_scale = input_.quantization().scale();
    std::vector<double> scales(weight_scales.size() > 1 ? sums.shape().back() : 1);
    // The groups of a transposed convolution share the weight's scales.
    for (int64_t channel = 0; channel < std::ssize(scales); ++channel)
      scales[channel] = input_scale * weight_scales[(first + channel) % std::ssize(weight_scales)];
    return quantize_as(node_.output(), sums, scales, reach());
  }

 private:
  double reach() const {
    const bool is_convolution = node_.target() == "aten.convolution.default";
    const int64_t depth = is_convolution ? weight_.element_count() / node_.output().size(1) : input_.size(-1);
    double bias = 0;
    for (int64_t channel = 0; bias_ && channel < bias_->element_count(); ++channel)
      bias = std::max(bias, std::abs(static_cast<double>(bias_->constant<int32_t>()[channel])));
    return static_cast<double>(depth) * reach_of(input_) * reach_of(weight_) + bias;
  }

  Node node_;
  Value input_;
  Value weight_;
  std::optional<Value> bias_;
};

/// A 1-D image or kernel as a 2-D one of height 1.
Term with_height(Term term, int64_t dim) {
  Ints shape = term.shape();
  if (shape.size() == 3) shape.insert(shape.begin() + dim, 1);
  return term.reshape(shape);
}

/// Puts `dilation` - 1 zeros between the elements along the dim.
Term dilate(Term term, int64_t dim, int64_t dilation, double zero_point) {
  if (dilation == 1 || term.size(dim) == 1) return term;
  Ints shape = term.shape();
  shape[dim] *= dilation;
  const Term taps = term.around(dim);
  const Term spread = taps.reshape({taps.size(0) * taps.size(1), 1, taps.size(2)}).pad(1, 0, dilation - 1, zero_point);
  return spread.reshape(shape).slice(dim, 0, shape[dim] - dilation + 1);
}

class ConvolutionLowering {
 public:
  ConvolutionLowering(NodeWriter& tosa, const Node& node)
      : tosa_(tosa),
        node_(node),
        layer_(node, node.value("input"), node.value("weight"), node.optional_value("bias")),
        geometry_(kernels::convolution_of(node)),
        result_(node.output().shape()) {
    if (geometry_.axes.size() > 1) return;
    geometry_.axes.insert(geometry_.axes.begin(), kernels::Window{});
    result_.insert(result_.begin() + 2, 1);
  }

  void run() {
    const DimOrder order = channels_last_order(node_.output().rank());
    const Term input = with_height(tosa_.take(node_.value("input"), order), 1);
    tosa_.give(node_.output(), order, geometry_.is_transposed ? transposed(input) : forward(input));
  }

 private:
  Term convolve(Op op, Term input, Term weight, const Attributes& attributes, int64_t first, int64_t count) {
    const Term bias = layer_.bias(tosa_, first, count);
    return layer_.finish(input.apply(op, layer_.with_zero_points({weight, bias}, input, weight), attributes), first);
  }

  /// TOSA has no groups. The weight is [outputs, taps..., inputs], with its groups along `split`.
  Term in_groups(Op op, Term input, Term weight, int64_t split, const Attributes& attributes) {
    const int64_t channels = input.rank() - 1;
    const int64_t inputs = input.size(channels) / geometry_.groups;
    const int64_t outputs = result_[1] / geometry_.groups;
    const int64_t share = weight.size(split) / geometry_.groups;
    std::vector<Term> parts;
    for (int64_t group = 0; group < geometry_.groups; ++group) {
      const Term filters = weight.slice(split, group * share, share);
      parts.push_back(
          convolve(op, input.slice(channels, group * inputs, inputs), filters, attributes, group * outputs, outputs));
    }
    return concatenate(parts, channels);
  }

  Term forward(Term input) {
    const Value weight = node_.value("weight");
    const size_t axes = geometry_.axes.size();
    Attributes attributes{.accumulator = layer_.accumulator()};
    for (size_t axis = 0; axis < axes; ++axis) {
      const auto [stride, padding, dilation] = geometry_.axes[axis];
      const int64_t kernel = axes - axis <= weight.rank() - 2 ? weight.size(static_cast<int64_t>(axis - axes)) : 1;
      attributes.stride.push_back(stride);
      attributes.dilation.push_back(dilation);
      input =
          fit_windows(input, axis + 1, result_[axis + 2], (kernel - 1) * dilation + 1, stride, padding, attributes.pad);
    }
    if (axes == 2 && geometry_.groups > 1 && weight.size(1) == 1) {
      const Term taps =
          with_height(tosa_.take(weight, with_innermost(with_innermost(contiguous_order(weight.rank()), 0), 1)), 0);
      return convolve(Op::DEPTHWISE_CONV2D, input, split_channels(taps), attributes, 0, result_[1]);
    }
    const Term filters = with_height(tosa_.take(weight, channels_last_order(weight.rank())), 1);
    return in_groups(axes == 2 ? Op::CONV2D : Op::CONV3D, input, filters, 0, attributes);
  }

  /// From [height, width, outputs, 1] to [height, width, channels, outputs of each].
  Term split_channels(Term taps) const {
    const Ints shape{taps.size(0), taps.size(1), geometry_.groups, result_[1] / geometry_.groups};
    const kernels::TensorView* view = tosa_.builder().weight_view(taps);
    if (view == nullptr) return taps.reshape(shape);
    kernels::TensorView split = *view;
    std::ranges::copy(shape, split.shape.begin());
    split.strides[3] = view->strides[2];
    split.strides[2] *= shape[3];
    return {tosa_.builder(), tosa_.builder().add_weight(split)};
  }

  Term transposed(Term input) {
    require(geometry_.axes.size() == 2, "TOSA has no transposed 3-D convolution");
    const Value weight = node_.value("weight");
    Term filters = with_height(tosa_.take(weight, with_innermost(contiguous_order(weight.rank()), 0)), 1);
    const auto has_gaps = [&](int64_t dim) { return geometry_.axes[dim - 1].dilation > 1 && filters.size(dim) > 1; };
    if (!node_.is_quantized() && (has_gaps(1) || has_gaps(2))) return transposed_as_forward(input, filters);
    Attributes attributes{.accumulator = layer_.accumulator()};
    Ints starts;
    for (int64_t dim = 1; dim <= 2; ++dim) {
      const auto [stride, padding, dilation] = geometry_.axes[dim - 1];
      // TRANSPOSE_CONV2D has no dilation, so the gaps go into the kernel.
      filters = dilate(filters, dim, dilation, zero_point_of(node_, weight));
      // out_pad can take away only less than the kernel. A slice takes the rest.
      const int64_t most = filters.size(dim) - 1;
      const int64_t whole = (input.size(dim) - 1) * stride + filters.size(dim);
      attributes.stride.push_back(stride);
      attributes.pad.insert(attributes.pad.end(),
                            {-std::min(padding, most), std::max(result_[dim + 1] + padding - whole, -most)});
      starts.push_back(std::max<int64_t>(padding - most, 0));
    }
    return in_groups(Op::TRANSPOSE_CONV2D, input, filters, 3, attributes)
        .slice(1, starts[0], result_[2])
        .slice(2, starts[1], result_[3]);
  }

  /// Zeros in a kernel's gaps would carry a NaN to outputs that never read it. So the stride's gaps go into the image,
  /// and CONV2D, which has a dilation, runs the mirrored kernel over that.
  Term transposed_as_forward(Term input, Term filters) {
    Attributes attributes{.stride = {1, 1}, .accumulator = layer_.accumulator()};
    for (int64_t dim = 1; dim <= 2; ++dim) {
      const auto [stride, padding, dilation] = geometry_.axes[dim - 1];
      input = dilate(input, dim, stride, 0);
      filters = filters.apply(Op::REVERSE, {}, {.axis = dim});
      const int64_t span = (filters.size(dim) - 1) * dilation;
      attributes.dilation.push_back(dilation);
      attributes.pad.insert(attributes.pad.end(), {span, std::max(span, result_[dim + 1] + padding - input.size(dim))});
    }
    return in_groups(Op::CONV2D, input, filters, 3, attributes)
        .slice(1, geometry_.axes[0].padding, result_[2])
        .slice(2, geometry_.axes[1].padding, result_[3]);
  }

  NodeWriter& tosa_;
  Node node_;
  Layer layer_;
  kernels::Convolution geometry_;
  Ints result_;
};

void visit_convolution(NodeWriter& tosa, const Node& node) { ConvolutionLowering(tosa, node).run(); }

void visit_matrix_product(NodeWriter& tosa, const Node& node) {
  const auto [left, right, bias, is_right_transposed, sizes] = matrix_product_of(node);
  const auto [batch, rows, depth, columns] = sizes;
  const Layer layer(node, left, right, bias);
  // Only CONV2D has weights of another width than its input, and an NPU compresses constant ones.
  const bool is_convolution =
      right.rank() == 2 && (node.is_quantized() ? right.is_constant() || size_of(left.dtype()) != size_of(right.dtype())
                                                : is_right_transposed);
  const DimOrder right_order = is_right_transposed == is_convolution ? contiguous_order(right.rank()) : DimOrder{1, 0};
  const Term input = tosa.take(left).reshape(is_convolution ? Ints{1, rows, 1, depth} : Ints{batch, rows, depth});
  const Term weight =
      tosa.take(right, right_order).reshape(is_convolution ? Ints{columns, 1, 1, depth} : Ints{batch, depth, columns});
  if (is_convolution) {
    const Attributes attributes{
        .stride = {1, 1}, .dilation = {1, 1}, .pad = {0, 0, 0, 0}, .accumulator = layer.accumulator()};
    const auto operands = layer.with_zero_points({weight, layer.bias(tosa, 0, columns)}, input, weight);
    return tosa.give(node.output(), layer.finish(input.apply(Op::CONV2D, operands, attributes)));
  }
  Term sums = input.apply(Op::MATMUL, layer.with_zero_points({weight}, input, weight));
  if (bias) sums = sums + tosa.take(*bias).reshape({1, 1, columns}).cast(sums.type());
  tosa.give(node.output(), layer.finish(sums));
}

}  // namespace

std::vector<Row> convolution_visitors() {
  return {
      {{"aten.convolution.default"}, visit_convolution, Op::CONV2D, kTosaFloats, true},
      {{"aten.linear.default", "aten.addmm.default", "aten.mm.default"},
       visit_matrix_product,
       Op::CONV2D,
       kTosaFloats,
       true},
      {{"aten.bmm.default"}, visit_matrix_product, Op::MATMUL, kTosaFloats, true},
  };
}

}  // namespace ferrule::tosa
