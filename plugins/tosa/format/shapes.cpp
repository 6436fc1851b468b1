// The shape that each operator gives, with the specification's other conditions and the limits of level 8K.
#include <algorithm>
#include <cmath>

#include "ferrule/dim_order.hpp"
#include "format/rules.hpp"

namespace ferrule::tosa {
namespace {

constexpr int64_t kLargestWindow = 8192;
constexpr int64_t kHighestRank = 6;

class Shaper {
 public:
  Shaper(const Graph& graph, const Operation& operation, Type result)
      : graph_(graph), operation_(operation), given_(operation.attributes), result_(result) {}

  Ints shape() const {
    switch (operation_.op) {
      case Op::CONV2D:
      case Op::CONV3D:
      case Op::DEPTHWISE_CONV2D:
      case Op::TRANSPOSE_CONV2D: return convolution();
      case Op::AVG_POOL2D:
      case Op::MAX_POOL2D: return pool();
      case Op::MATMUL: return matrix_product();
      case Op::ARGMAX:
      case Op::REDUCE_ALL:
      case Op::REDUCE_ANY:
      case Op::REDUCE_MAX:
      case Op::REDUCE_MIN:
      case Op::REDUCE_PRODUCT:
      case Op::REDUCE_SUM:
      case Op::REVERSE: return along_axis();
      case Op::CONCAT: return concatenation();
      case Op::PAD: return padded();
      case Op::RESHAPE: return reshaped();
      case Op::SLICE: return sliced();
      case Op::TILE: return tiled();
      case Op::TRANSPOSE: return transposed();
      case Op::GATHER:
      case Op::SCATTER: return indexed();
      case Op::RESIZE: return resized();
      case Op::RESCALE: return rescaled();
      default: return elementwise();
    }
  }

 private:
  const Tensor& input(size_t index) const { return graph_.tensors[operation_.inputs[index]]; }

  const Ints& shape_of(size_t index, size_t rank) const {
    rule(input(index).shape.size() == rank, "input ", index + 1, " must have rank ", rank, ", not the shape ",
         text_of(input(index).shape));
    return input(index).shape;
  }

  /// The elements of a constant that must be a list of this length.
  Ints list(size_t index, size_t length) const {
    rule(input(index).shape == Ints{static_cast<int64_t>(length)}, "input ", index + 1, " must have the shape [",
         length, "], not ", text_of(input(index).shape));
    Ints numbers = integers_of(input(index));
    rule(std::ranges::all_of(numbers, [](int64_t number) { return number >= INT32_MIN && number <= INT32_MAX; }),
         "input ", index + 1, " holds a number beyond 32 bits");
    return numbers;
  }

  void check_zero_point(size_t index, bool is_unsigned = false) const {
    const Tensor& tensor = input(index);
    list(index, 1);
    const double zero_point = decode(tensor.type, tensor.data, 1).front();
    rule(zero_point == 0 || tensor.type == Type::INT8 || (is_unsigned && zero_point == INT16_MIN), "a zero point of ",
         name_of(tensor.type), " must be 0, not ", zero_point);
  }

  static void check_list(const char* name, const Ints& numbers, size_t length, int64_t lowest) {
    rule(numbers.size() == length, name, " must have ", length, " entries, not ", numbers.size());
    rule(std::ranges::min(numbers) >= lowest, name, " must be at least ", lowest, ", not ", text_of(numbers));
    rule(std::ranges::max(numbers) <= kLargestWindow, name, ' ', text_of(numbers), " is past level 8K's limit of ",
         kLargestWindow);
  }

  void check_accumulator() const {
    const Type type = input(0).type;
    const Type integer = operation_.op == Op::AVG_POOL2D ? Type::INT32 : result_;
    rule(given_.accumulator == (is_float(type) ? Type::FP32 : integer) ||
             (type == Type::FP16 && given_.accumulator == type),
         "acc_type cannot be ", name_of(given_.accumulator), " for an input of ", name_of(type));
  }

  int64_t window_count(size_t axis, int64_t size, int64_t reach) const {
    const int64_t room = size + given_.pad[2 * axis] + given_.pad[2 * axis + 1] - reach;
    rule(room >= 0, "a window of ", reach, " does not fit the padded size ", room + reach);
    rule(room % given_.stride[axis] == 0, "the stride ", given_.stride[axis],
         " must divide the padded size less the window, which is ", room);
    return room / given_.stride[axis] + 1;
  }

  Ints convolution() const {
    const size_t axes = operation_.op == Op::CONV3D ? 3 : 2;
    const bool is_depthwise = operation_.op == Op::DEPTHWISE_CONV2D;
    const bool is_transposed = operation_.op == Op::TRANSPOSE_CONV2D;
    Ints shape = shape_of(0, axes + 2);
    const Ints& weight = shape_of(1, axes + 2);
    rule(shape.back() == (is_depthwise ? weight[2] : weight.back()), "the weight ", text_of(weight),
         " does not fit an input with ", shape.back(), " channels");
    shape.back() = is_depthwise ? weight[2] * weight[3] : weight[0];
    rule(shape_of(2, 1)[0] == 1 || shape_of(2, 1)[0] == shape.back(), "the bias must have 1 or ", shape.back(),
         " elements");
    check_zero_point(3);
    check_zero_point(4);
    check_accumulator();
    check_list("stride", given_.stride, axes, 1);
    check_list(is_transposed ? "out_pad" : "pad", given_.pad, 2 * axes, is_transposed ? -kLargestWindow : 0);
    if (!is_transposed) check_list("dilation", given_.dilation, axes, 1);
    for (size_t axis = 0; axis < axes; ++axis) {
      const int64_t kernel = weight[axis + (is_depthwise ? 0 : 1)];
      const int64_t dilation = is_transposed ? 1 : given_.dilation[axis];
      check_list("the dilated kernel", {kernel * dilation}, 1, 1);
      int64_t& size = shape[axis + 1];
      if (is_transposed) {
        rule(std::min(given_.pad[2 * axis], given_.pad[2 * axis + 1]) > -kernel,
             "out_pad must take away less than the kernel");
        size = (size - 1) * given_.stride[axis] + given_.pad[2 * axis] + given_.pad[2 * axis + 1] + kernel;
      } else {
        size = window_count(axis, size, (kernel - 1) * dilation + 1);
      }
    }
    return shape;
  }

  Ints pool() const {
    Ints shape = shape_of(0, 4);
    check_list("kernel", given_.kernel, 2, 1);
    check_list("stride", given_.stride, 2, 1);
    check_list("pad", given_.pad, 4, 0);
    if (operation_.op == Op::AVG_POOL2D) {
      check_zero_point(1);
      check_zero_point(2);
      check_accumulator();
    }
    for (size_t axis = 0; axis < 2; ++axis) {
      rule(std::max(given_.pad[2 * axis], given_.pad[2 * axis + 1]) < given_.kernel[axis],
           "pad must be less than the kernel");
      shape[axis + 1] = window_count(axis, shape[axis + 1], given_.kernel[axis]);
    }
    return shape;
  }

  Ints matrix_product() const {
    const Ints& left = shape_of(0, 3);
    const Ints& right = shape_of(1, 3);
    rule(left[0] == right[0] && left[2] == right[1], "cannot multiply ", text_of(left), " by ", text_of(right));
    check_zero_point(2);
    check_zero_point(3);
    return {left[0], left[1], right[2]};
  }

  Ints along_axis() const {
    Ints shape = input(0).shape;
    rule(given_.axis >= 0 && given_.axis < std::ssize(shape), "the axis ", given_.axis,
         " is out of range for the shape ", text_of(shape));
    if (operation_.op == Op::ARGMAX) {
      shape.erase(shape.begin() + given_.axis);
    } else if (operation_.op != Op::REVERSE) {
      shape[given_.axis] = 1;
    }
    return shape;
  }

  Ints concatenation() const {
    Ints shape = along_axis();
    int64_t total = 0;
    for (size_t index = 0; index < operation_.inputs.size(); ++index) {
      total += shape[given_.axis] = shape_of(index, shape.size())[given_.axis];
      rule(shape == input(index).shape, "the inputs may differ only along the axis, unlike ", text_of(input(0).shape),
           " and ", text_of(input(index).shape));
    }
    shape[given_.axis] = total;
    return shape;
  }

  Ints ranked_shape() const {
    rule(!input(0).shape.empty(), "the input must have at least one dim");
    return input(0).shape;
  }

  Ints padded() const {
    Ints shape = ranked_shape();
    const Ints padding = list(1, 2 * shape.size());
    rule(std::ranges::min(padding) >= 0, "the padding must not be negative, unlike ", text_of(padding));
    rule(input(2).shape == Ints{1}, "pad_const must have the shape [1]");
    for (size_t dim = 0; dim < shape.size(); ++dim) shape[dim] += padding[2 * dim] + padding[2 * dim + 1];
    return shape;
  }

  Ints reshaped() const {
    const Tensor result{"", result_, list(1, input(1).shape.front())};
    check_tensor(result);
    rule(element_count(result.shape) == element_count(input(0).shape), "cannot reshape ", text_of(input(0).shape),
         " to ", text_of(result.shape));
    return result.shape;
  }

  Ints sliced() const {
    const Ints shape = ranked_shape();
    const Ints start = list(1, shape.size());
    Ints size = list(2, shape.size());
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      rule(start[dim] >= 0 && size[dim] > 0 && start[dim] + size[dim] <= shape[dim], "the slice of ", text_of(size),
           " at ", text_of(start), " must lie inside ", text_of(shape));
    }
    return size;
  }

  Ints tiled() const {
    Ints shape = ranked_shape();
    std::ranges::transform(shape, list(1, shape.size()), shape.begin(), std::multiplies());
    return shape;
  }

  Ints transposed() const {
    const Ints shape = ranked_shape();
    rule(is_dim_order(DimOrder(given_.dims.begin(), given_.dims.end()), shape.size()), "perms ", text_of(given_.dims),
         " must list each of ", shape.size(), " dims once");
    Ints result;
    for (const int64_t dim : given_.dims) result.push_back(shape[dim]);
    return result;
  }

  Ints indexed() const {
    const Ints& values = shape_of(0, 3);
    const Ints& indices = shape_of(1, 2);
    rule(values[0] == indices[0], "the values and the indices must have one batch size");
    Ints rows{values[0], indices[1], values[2]};
    if (operation_.op == Op::GATHER) return rows;
    rule(input(2).shape == rows, "the rows to write must have the shape ", text_of(rows), ", not ",
         text_of(input(2).shape));
    return values;
  }

  Ints resized() const {
    Ints shape = shape_of(0, 4);
    const Ints scale = list(1, 4);
    const Ints offset = list(2, 2);
    const Ints border = list(3, 2);
    rule(is_float(result_) || (result_ != input(0).type) == given_.is_bilinear, "the mode does not give ",
         name_of(result_));
    for (size_t axis = 0; axis < 2; ++axis) {
      const int64_t up = scale[2 * axis];
      const int64_t down = scale[2 * axis + 1];
      rule(up > 0 && up <= 2048 && down > 0 && down < 16 * up,
           "a scale needs a numerator from 1 to 2048, and must be above 1/16, unlike ", up, '/', down);
      rule(up / down <= 256, "the scale ", up, '/', down, " is past level 8K's limit of 256");
      rule(offset[axis] >= -up && offset[axis] < 16 * up, "the offset ", offset[axis], " is out of range");
      rule(border[axis] >= -16 * up && border[axis] < up, "the border ", border[axis], " is out of range");
      const int64_t room = (shape[axis + 1] - 1) * up - offset[axis] + border[axis];
      rule(room >= 0 && room % down == 0, "the scale's denominator ", down, " must divide ", room);
      rule(std::max(shape[axis + 1], room / down + 1) < 16384, "an image must be smaller than 16384");
      shape[axis + 1] = room / down + 1;
    }
    return shape;
  }

  Ints rescaled() const {
    const Type type = input(0).type;
    const size_t channels = given_.per_channel ? static_cast<size_t>(ranked_shape().back()) : 1;
    rule(std::ranges::min(list(1, channels)) >= 0, "a multiplier must not be negative");
    const auto [lowest, highest] = std::ranges::minmax(list(2, channels));
    rule(lowest >= 2 && highest <= 62, "a shift must be from 2 to 62, not ", lowest < 2 ? lowest : highest);
    check_zero_point(3, given_.input_unsigned);
    check_zero_point(4, given_.output_unsigned);
    rule(!given_.scale32 || type != Type::INT48, "an input of INT48 forbids scale32");
    rule(given_.scale32 || !given_.rounds_twice, "DOUBLE_ROUND needs scale32");
    rule(!given_.input_unsigned || !given_.output_unsigned, "the input and the output cannot both be unsigned");
    rule(!(given_.input_unsigned || given_.output_unsigned) ||
             std::max(byte_count(type, 1), byte_count(result_, 1)) <= 2,
         "neither side can be unsigned if one is INT32 or INT48");
    return input(0).shape;
  }

  Ints elementwise() const {
    size_t operands = operation_.inputs.size();
    if (operation_.op == Op::CLAMP) {
      rule(given_.low <= given_.high, "needs min_val <= max_val, and neither NaN");
    } else if (operation_.op == Op::MUL) {
      const int64_t shift = list(--operands, 1).front();
      rule(shift == 0 || (input(0).type == Type::INT32 && shift > 0 && shift < 64),
           "the shift must be 0, or up to 63 for INT32, not ", shift);
    } else if (operation_.op == Op::NEGATE) {
      check_zero_point(--operands);
      check_zero_point(--operands);
    } else if (operation_.op == Op::TABLE) {
      const int64_t length = input(0).type == Type::INT8 ? 256 : 513;
      rule(input(--operands).shape == Ints{length}, "the table must have ", length, " entries");
    }
    Ints shape = input(0).shape;
    for (size_t index = 1; index < operands; ++index) {
      const Ints& other = input(index).shape;
      rule(other.size() == shape.size(), "the inputs must have equal ranks, unlike ", text_of(shape), " and ",
           text_of(other));
      for (size_t dim = 0; dim < shape.size(); ++dim) {
        rule(shape[dim] == other[dim] || shape[dim] == 1 || other[dim] == 1, "cannot broadcast ",
             text_of(input(0).shape), " with ", text_of(other));
        shape[dim] = std::max(shape[dim], other[dim]);
      }
    }
    return shape;
  }

  const Graph& graph_;
  const Operation& operation_;
  const Attributes& given_;
  Type result_;
};

}  // namespace

Ints result_shape(const Graph& graph, const Operation& operation, Type result) {
  return Shaper(graph, operation, result).shape();
}

void check_tensor(const Tensor& tensor) {
  if (tensor.type == Type::SHAPE)
    return rule(tensor.shape.front() <= 2 * kHighestRank, "a list of ", tensor.shape.front(), " sizes is too long");
  rule(std::ssize(tensor.shape) <= kHighestRank, "the rank ", tensor.shape.size(), " is past level 8K's limit of ",
       kHighestRank);
  auto bytes = static_cast<double>(byte_count(tensor.type, 2)) / 2;
  for (const int64_t size : tensor.shape) {
    rule(size > 0, "every dim must be at least 1, unlike those of ", text_of(tensor.shape));
    bytes *= static_cast<double>(size);
  }
  rule(bytes <= INT32_MAX, "a tensor of ", text_of(tensor.shape), " is past level 8K's limit of 2 GiB");
}

}  // namespace ferrule::tosa
