// Convolution, matrix products, pooling, reductions and resizing.
#include "kernels/steps/layers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "executor/invocation.hpp"

namespace ferrule::tosa {
namespace {

using kernels::Index;
using kernels::TensorView;
using kernels::reference::Reduction;

/// The kernels take channels as dim 1, wherever they lie in memory.
Operand channels_first(const Operand& operand) {
  Ints dims{0, operand.view.rank - 1};
  for (int64_t dim = 1; dim < operand.view.rank - 1; ++dim) dims.push_back(dim);
  return permuted(operand, dims);
}

Operand channels_last(const Operand& operand) {
  const DimOrder order = channels_last_order(operand.view.rank);
  return permuted(operand, {order.begin(), order.end()});
}

/// An input less its zero point, in the dtype that makes the kernels sum into the result's type.
Operand centred(const Invocation& call, size_t index, size_t zero_point) {
  if (is_float(call.result().type)) return call.inputs[index];
  const auto subtract = [zero = call.integer(zero_point)](int32_t x) { return x - zero; };
  if (call.tensor(0).type == Type::INT16)
    return steps::map<int32_t, int16_t>(call.list, {call.inputs[index]}, subtract);
  return steps::map<int16_t, int8_t>(call.list, {call.inputs[index]}, subtract);
}

/// Finds a maximum or a minimum in which a NaN loses to any number, and comes out only if there is nothing else.
template <class Find>
Operand minding_nan(const Invocation& call, bool is_maximum, const Find& find) {
  if (!call.attributes().ignores_nan || !is_float(call.tensor(0).type)) return find(call.inputs[0]);
  const double worst = (is_maximum ? -1 : 1) * std::numeric_limits<double>::infinity();
  const double next_to_worst = std::nextafter(worst, 0);
  const Operand found = find(steps::map<double, double>(call.list, {call.inputs[0]}, [=](double x) {
    if (std::isnan(x)) return worst;
    return x == worst ? next_to_worst : x;
  }));
  if (call.op() == Op::ARGMAX) return found;
  return steps::map<float, double>(call.list, {found}, [=](double x) {
    if (x == worst) return std::numeric_limits<double>::quiet_NaN();
    return x == next_to_worst ? worst : x;
  });
}

Operand average_integers(const Invocation& call, kernels::Pooling pooling) {
  std::vector<double> counts;
  for (const kernels::PoolSpan& row : pooling.rows) {
    for (const kernels::PoolSpan& column : pooling.columns)
      counts.push_back(static_cast<double>(pooling.divisor_of(row, column)));
  }
  pooling.divisor = 1;
  const Operand sums = pool(call.list, pooling, channels_first(centred(call, 0, 1)));
  const DType dtype = dtype_of(call.result().type);
  // The specification's own fixed-point reciprocal, which rounds differently from a division.
  const auto average = [zero = call.integer(2), low = lowest_of(dtype), high = highest_of(dtype)](int64_t sum,
                                                                                                  int64_t count) {
    const auto bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(count - 1)));
    const int64_t multiplier = (((int64_t{1} << 30) + 1) << bits) / count;
    return std::clamp(((sum * multiplier + (int64_t{1} << (29 + bits))) >> (30 + bits)) + zero, low, high);
  };
  const Operand divisors =
      call.list.constant(counts, DType::kInt32, {std::ssize(pooling.rows), std::ssize(pooling.columns)});
  return steps::map<int32_t, int32_t, int32_t>(call.list, {sums, divisors}, average);
}

Operand multiply_along_axis(const Invocation& call) {
  const TensorView result = steps::dense_view(DType::kFloat32, call.result().shape);
  return call.list.add({call.inputs[0]}, result,
                       [axis = call.attributes().axis](steps::Views inputs, const TensorView& output) {
                         for_each_index(output, [&](const Index& place) {
                           double product = 1;
                           for (Index index = place; index[axis] < inputs[0].shape[axis]; ++index[axis])
                             product *= inputs[0].get<double>(index);
                           output.set(place, product);
                         });
                       });
}

/// The two input positions that an output position lies between, and how far it is past the first.
struct Between {
  int64_t first;
  int64_t second;
  int64_t past;
  int64_t whole;  ///< what `past` would be at the second
};

std::vector<Between> positions_along(const Invocation& call, size_t axis) {
  const Ints scale = call.integers(1);
  const int64_t whole = scale[2 * axis];
  const int64_t last = call.tensor(0).shape[axis + 1] - 1;
  const int64_t offset = call.integers(2)[axis];
  std::vector<Between> positions;
  for (int64_t place = 0; place < call.result().shape[axis + 1]; ++place) {
    const int64_t at = place * scale[2 * axis + 1] + offset + whole;  // one ahead, so that it is not negative
    positions.push_back({std::clamp<int64_t>(at / whole - 1, 0, last), std::min(at / whole, last), at % whole, whole});
  }
  return positions;
}

}  // namespace

Operand run_convolution(const Invocation& call) {
  const Attributes& given = call.attributes();
  const Ints& shape = call.result().shape;
  kernels::Convolution convolution{.axes = {}, .is_transposed = call.op() == Op::TRANSPOSE_CONV2D};
  Ints result{shape.front(), shape.back()};
  for (size_t axis = 0; axis < given.stride.size(); ++axis) {
    const int64_t before = given.pad[2 * axis];
    convolution.axes.push_back(convolution.is_transposed
                                   ? kernels::Window{given.stride[axis], -before}
                                   : kernels::Window{given.stride[axis], before, given.dilation[axis]});
    result.push_back(shape[axis + 1]);
  }
  Operand weight = centred(call, 1, 4);
  if (call.op() == Op::DEPTHWISE_CONV2D) {
    const Ints sizes = weight.shape();
    convolution.groups = sizes[2];
    weight = permuted(reshaped(call.list, weight, {sizes[0], sizes[1], shape.back(), 1}), {2, 3, 0, 1});
  } else {
    weight = convolution.is_transposed ? permuted(weight, {3, 0, 1, 2}) : channels_first(weight);
  }
  const Operand bias =
      call.inputs[2].with(call.inputs[2].view.broadcast_to(steps::dense_view(DType::kInt32, {shape.back()})));
  return channels_last(convolve(call.list, convolution, channels_first(centred(call, 0, 3)), weight, bias, result));
}

Operand run_matrix_product(const Invocation& call) {
  const Operand left = centred(call, 0, 2);
  return multiply_matrices(call.list, left, centred(call, 1, 3));
}

Operand run_pool(const Invocation& call) {
  const Attributes& given = call.attributes();
  const auto spans = [&](size_t axis) {
    return kernels::pool_spans({given.stride[axis], given.pad[2 * axis]}, given.kernel[axis],
                               call.tensor(0).shape[axis + 1], call.result().shape[axis + 1], false);
  };
  const kernels::Pooling pooling{spans(0), spans(1), call.op() == Op::MAX_POOL2D, {}};
  if (!pooling.is_maximum && !is_float(call.result().type)) return channels_last(average_integers(call, pooling));
  return minding_nan(
      call, true, [&](const Operand& input) { return channels_last(pool(call.list, pooling, channels_first(input))); });
}

Operand run_reduction(const Invocation& call) {
  if (call.op() == Op::REDUCE_PRODUCT) return multiply_along_axis(call);
  const bool is_minimum = call.op() == Op::REDUCE_MIN || call.op() == Op::REDUCE_ALL;
  Reduction reduction = is_minimum ? Reduction::kMinimum : Reduction::kMaximum;
  if (call.op() == Op::REDUCE_SUM) reduction = Reduction::kSum;
  if (call.op() == Op::ARGMAX) reduction = Reduction::kIndexOfMaximum;
  const Operand reduced = minding_nan(call, !is_minimum, [&](const Operand& input) {
    return reduce(call.list, reduction, input, call.attributes().axis);
  });
  return reshaped(call.list, reduced, call.result().shape);
}

Operand run_resize(const Invocation& call) {
  const auto resize = [rows = positions_along(call, 0), columns = positions_along(call, 1),
                       is_bilinear = call.attributes().is_bilinear,
                       is_integer = !is_float(call.result().type)](steps::Views inputs, const TensorView& output) {
    for_each_index(output, [&](const Index& place) {
      const Between& row = rows[place[1]];
      const Between& column = columns[place[2]];
      const auto at = [&](int64_t y, int64_t x) { return inputs[0].get<double>({place[0], y, x, place[3]}); };
      const auto nearest = [](const Between& axis) { return 2 * axis.past >= axis.whole ? axis.second : axis.first; };
      if (!is_bilinear) return output.set(place, at(nearest(row), nearest(column)));
      const auto mix = [](const Between& axis, double first, double second) {
        return first * static_cast<double>(axis.whole - axis.past) + second * static_cast<double>(axis.past);
      };
      const double sum = mix(row, mix(column, at(row.first, column.first), at(row.first, column.second)),
                             mix(column, at(row.second, column.first), at(row.second, column.second)));
      output.set(place, is_integer ? sum : sum / static_cast<double>(row.whole * column.whole));
    });
  };
  return call.list.add({call.inputs[0]}, steps::dense_view(dtype_of(call.result().type), call.result().shape), resize);
}

}  // namespace ferrule::tosa
