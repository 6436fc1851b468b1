#include "format/graph.hpp"

#include <algorithm>
#include <cmath>

#include "ferrule/dim_order.hpp"

namespace ferrule::xnnpack {
namespace {

constexpr int64_t kLargestWindow = 65535;

void check(bool holds, const char* broken) {
  if (!holds) throw Error(broken);
}

Ints broadcast(Ints left, Ints right) {
  if (left.size() < right.size()) std::swap(left, right);
  std::transform(right.rbegin(), right.rend(), left.rbegin(), left.rbegin(), [](int64_t one, int64_t other) {
    check(one == other || one == 1 || other == 1, "the shapes do not broadcast");
    return std::max(one, other);
  });
  return left;
}

Ints windowed(const Operation& operation, Ints shape) {
  check(shape.size() == 4, "needs an image of rank 4");
  const auto& [size, stride, dilation, before, after, extra] = operation.window;
  for (size_t axis = 0; axis < 2; ++axis) {
    check(std::min({size[axis], stride[axis], dilation[axis]}) >= 1 &&
              std::max({size[axis], stride[axis], dilation[axis], before[axis], after[axis]}) <= kLargestWindow,
          "a window, stride, dilation or padding is 0 or above 65535");
    const int64_t reach = (size[axis] - 1) * dilation[axis] + 1;
    int64_t& length = shape[axis + 1];
    if (operation.kind == Kind::Deconvolution) {
      check(extra[axis] < stride[axis], "the output padding must be less than the stride");
      length = (length - 1) * stride[axis] + extra[axis] + reach - before[axis] - after[axis];
      continue;
    }
    check(length + before[axis] + after[axis] >= reach, "the window is larger than the padded image");
    check(layout_of(operation.kind) != Layout::kPooling || std::max(before[axis], after[axis]) < reach,
          "a window lies wholly in the padding");
    length = (length + before[axis] + after[axis] - reach) / stride[axis] + 1;
  }
  return shape;
}

void check_bias(const Graph& graph, const Operation& operation, int64_t channels) {
  check(operation.inputs.size() == 2 || graph.tensors[operation.inputs[2]].shape == Ints{channels},
        "the bias does not fit");
}

Ints convolved(const Graph& graph, const Operation& operation) {
  Ints shape = windowed(operation, graph.tensors[operation.inputs[0]].shape);
  const Ints& filter = graph.tensors[operation.inputs[1]].shape;
  const int64_t groups = operation.groups;
  check(filter.size() == 4 && groups > 0 && filter[1] == operation.window.size[0] &&
            filter[2] == operation.window.size[1],
        "the filter does not fit the window");
  const bool is_depthwise = operation.kind == Kind::Depthwise;
  check(is_depthwise ? filter[0] == 1 && shape[3] == groups : shape[3] / groups == filter[3] && shape[3] % groups == 0,
        "the filter does not fit the input");
  shape[3] = filter[is_depthwise ? 3 : 0];
  check(shape[3] % groups == 0, "the groups do not divide the filter");
  check_bias(graph, operation, shape[3]);
  return shape;
}

Ints fully_connected(const Graph& graph, const Operation& operation) {
  Ints shape = graph.tensors[operation.inputs[0]].shape;
  const Ints& filter = graph.tensors[operation.inputs[1]].shape;
  const size_t depth = (operation.flags & kTransposeWeights) != 0 ? 0 : 1;
  check(!shape.empty() && filter.size() == 2 && filter[depth] == shape.back(), "the filter does not fit the input");
  shape.back() = filter[1 - depth];
  check_bias(graph, operation, shape.back());
  return shape;
}

Ints joined(const Graph& graph, const Operation& operation) {
  Ints shape = graph.tensors[operation.inputs[0]].shape;
  const int64_t axis = operation.first.front();
  check(axis < std::ssize(shape), "the axis is out of range");
  int64_t total = 0;
  for (const TensorId input : operation.inputs) {
    const Ints& part = graph.tensors[input].shape;
    check(part.size() == shape.size(), "the ranks differ");
    total += shape[axis] = part[axis];
    check(part == shape, "the shapes differ off the axis");
  }
  shape[axis] = total;
  return shape;
}

Ints moved(const Operation& operation, const Tensor& input) {
  Ints shape = input.shape;
  if (operation.kind == Kind::Reshape) {
    const Tensor result{{input.type.dtype, input.type.scales}, operation.first};
    check_tensor(result);
    check(result.byte_count() == input.byte_count(), "the new shape has another size");
    return result.shape;
  }
  check(!shape.empty() && operation.first.size() == shape.size(), "needs an entry for each dim");
  if (operation.kind == Kind::Transpose) {
    const DimOrder dims(operation.first.begin(), operation.first.end());
    check(is_dim_order(dims, shape.size()), "needs each dim once");
    return shape_in_order(shape, dims);
  }
  check(operation.second.size() == shape.size(), "needs an entry for each dim");
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const int64_t both = operation.first[dim] + operation.second[dim];
    check(operation.kind == Kind::Pad || both <= shape[dim], "the slice does not lie inside");
    shape[dim] = operation.kind == Kind::Pad ? shape[dim] + both : operation.second[dim];
  }
  return shape;
}

}  // namespace

size_t Tensor::byte_count() const {
  size_t count = size_of(type.dtype);
  for (const int64_t size : shape) count *= static_cast<size_t>(size);
  return count;
}

Layout layout_of(Kind kind) {
  using enum Kind;
  const auto is = [&](std::initializer_list<Kind> kinds) { return std::ranges::count(kinds, kind) > 0; };
  if (is({Softmax, Sigmoid, Clamp, Floor, Convert, GlobalAverage, SquareRoot, Ceiling, HardSwish, Negate, Square, Abs,
          Gelu, Tanh, Exp, Sine, Cosine}))
    return Layout::kUnary;
  if (is({LeakyRelu, Elu})) return Layout::kUnaryWithNumber;
  if (is({Add, Divide, Minimum, Multiply, Subtract, Maximum, Prelu, BatchProduct})) return Layout::kBinary;
  if (is({Convolution, Depthwise, Deconvolution})) return Layout::kConvolution;
  if (is({AveragePool, MaxPool})) return Layout::kPooling;
  if (is({Transpose, Reshape})) return Layout::kRearrange;
  if (is({Join2, Join3, Join4})) return Layout::kJoin;
  if (kind == FullyConnected) return Layout::kFullyConnected;
  if (kind == Resize) return Layout::kResize;
  if (kind == Pad) return Layout::kPad;
  return kind == Slice ? Layout::kSlice : Layout::kUnused;
}

void check_tensor(const Tensor& tensor) {
  check(tensor.shape.size() <= kHighestRank, "XNNPACK takes at most 6 dims");
  double count = 1;
  for (const int64_t size : tensor.shape) {
    check(size > 0, "it takes no empty tensors");
    count *= static_cast<double>(size);
  }
  check(count <= INT32_MAX, "it takes no tensor of 2^31 elements");
  const Type& type = tensor.type;
  check(!type.dim || (*type.dim < tensor.shape.size() && std::ssize(type.scales) == tensor.shape[*type.dim]),
        "the scales do not fit the shape");
  check(std::ranges::all_of(type.scales, [](float scale) { return scale > 0 && std::isnormal(scale); }),
        "a scale is not a positive number");
}

Ints result_shape(const Graph& graph, const Operation& operation) {
  const Tensor& input = graph.tensors[operation.inputs.front()];
  const Ints& shape = input.shape;
  const Ints& last = graph.tensors[operation.inputs.back()].shape;
  check(operation.low < operation.high, "XNNPACK cannot clamp to a single value");
  switch (layout_of(operation.kind)) {
    case Layout::kConvolution: return convolved(graph, operation);
    case Layout::kFullyConnected: return fully_connected(graph, operation);
    case Layout::kPooling:
      check(operation.window.size[0] * operation.window.size[1] != 1, "XNNPACK has no pooling of 1 by 1");
      return windowed(operation, shape);
    case Layout::kJoin: return joined(graph, operation);
    case Layout::kRearrange:
    case Layout::kPad:
    case Layout::kSlice: return moved(operation, input);
    default: break;
  }
  switch (operation.kind) {
    case Kind::Resize:
    case Kind::GlobalAverage:
      check(shape.size() == 4, "needs an image of rank 4");
      return operation.kind == Kind::Resize ? Ints{shape[0], operation.first[0], operation.first[1], shape[3]}
                                            : Ints{shape[0], 1, 1, shape[3]};
    case Kind::BatchProduct:
      check(shape.size() == 3 && last.size() == 3 && shape[0] == last[0] && shape[2] == last[1],
            "the matrices do not fit");
      return {shape[0], shape[1], last[2]};
    case Kind::Prelu:
      check(!shape.empty() && last == Ints{shape.back()}, "needs a slope for each channel");
      return shape;
    case Kind::Softmax: check(!shape.empty(), "needs at least one dim"); return shape;
    default: return broadcast(shape, last);
  }
}

}  // namespace ferrule::xnnpack
