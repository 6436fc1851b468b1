// Matrix products, convolution and pooling.
#include <limits>

#include "kernels/reference/kernels.hpp"

namespace ferrule::kernels::reference {
namespace {

/// The sum of `count` products. Four sums run side by side, as each addition has to wait for the one before.
template <class T, class Stored>
T dot(const Stored* left, int64_t left_stride, const Stored* right, int64_t right_stride, int64_t count) {
  const auto product = [&](int64_t at) {
    return multiply(convert<T>(left[at * left_stride]), convert<T>(right[at * right_stride]));
  };
  std::array<T, 4> sums{};
  int64_t at = 0;
  for (; at + 4 <= count; at += 4) {
    sums = {add(sums[0], product(at)), add(sums[1], product(at + 1)), add(sums[2], product(at + 2)),
            add(sums[3], product(at + 3))};
  }
  for (; at < count; ++at) sums[0] = add(sums[0], product(at));
  return add(add(sums[0], sums[1]), add(sums[2], sums[3]));
}

/// The input position that meets this tap of the kernel at this output position, if any does.
std::optional<int64_t> input_position(const Window& window, bool is_transposed, int64_t output, int64_t tap,
                                      int64_t size) {
  int64_t position = output * window.stride - window.padding + tap * window.dilation;
  if (is_transposed) {
    const int64_t spread = output + window.padding - tap * window.dilation;
    if (spread % window.stride != 0) return {};
    position = spread / window.stride;
  }
  return position >= 0 && position < size ? std::optional(position) : std::nullopt;
}

/// The sum over one output's window, from this dim inwards. `across_channels(input, weight)` gives that of one tap.
template <class Stored, class Sum>
double sum_of_taps(const Convolution& convolution, const TensorView& input, const Stored* source,
                   const TensorView& weight, const Stored* taps, const Index& place, int64_t dim,
                   const Sum& across_channels) {
  double sum = 0;
  for (int64_t tap = 0; tap < weight.shape[dim]; ++tap) {
    const auto position =
        input_position(convolution.axes[dim - 2], convolution.is_transposed, place[dim], tap, input.shape[dim]);
    if (!position) continue;
    const Stored* from = source + *position * input.strides[dim];
    const Stored* with = taps + tap * weight.strides[dim];
    sum += dim + 1 == input.rank ? across_channels(from, with)
                                 : sum_of_taps(convolution, input, from, weight, with, place, dim + 1, across_channels);
  }
  return sum;
}

}  // namespace

void multiply_matrices(const TensorView& left, const TensorView& right, const TensorView& output) {
  dispatch(left.dtype, [&]<class Stored>(Stored) {
    using Wide = std::conditional_t<std::is_integral_v<Stored>, int64_t, double>;
    for_each_index(output, [&](const Index& at) {
      const Stored* row = left.first<const Stored>() + at[0] * left.strides[0] + at[1] * left.strides[1];
      const Stored* column = right.first<const Stored>() + at[0] * right.strides[0] + at[2] * right.strides[2];
      output.set(at, dot<Wide>(row, left.strides[2], column, right.strides[1], left.shape[2]));
    });
  });
}

void convolve(const Convolution& convolution, const TensorView& input, const TensorView& weight,
              const std::optional<TensorView>& bias, const TensorView& output) {
  const bool is_transposed = convolution.is_transposed;
  const int64_t group_inputs = input.shape[1] / convolution.groups;
  const int64_t group_outputs = output.shape[1] / convolution.groups;
  dispatch(input.dtype, [&]<class Stored>(Stored) {
    const auto across_channels = [&](const Stored* from, const Stored* with) {
      return dot<double>(from, input.strides[1], with, weight.strides[is_transposed ? 0 : 1], group_inputs);
    };
    for_each_index(output, [&](const Index& place) {
      const int64_t first_input = place[1] / group_outputs * group_inputs;
      const Stored* source = input.first<const Stored>() + place[0] * input.strides[0] + first_input * input.strides[1];
      // The weight is [outputs, inputs of a group, ...], or when transposed [inputs, outputs of a group, ...].
      const Stored* taps =
          weight.first<const Stored>() +
          (is_transposed ? first_input * weight.strides[0] + place[1] % group_outputs * weight.strides[1]
                         : place[1] * weight.strides[0]);
      output.set(place, (bias ? bias->get<double>({place[1]}) : 0) +
                            sum_of_taps(convolution, input, source, weight, taps, place, 2, across_channels));
    });
  });
}

void pool(const Pooling& pooling, const TensorView& input, const TensorView& output) {
  in_wide_type(input.dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    for_each_index(output, [&](const Index& place) {
      const PoolSpan& rows = pooling.rows[place[2]];
      const PoolSpan& columns = pooling.columns[place[3]];
      T sum = 0;
      T largest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
      for (int64_t row = rows.begin; row < rows.end; row += rows.step) {
        for (int64_t column = columns.begin; column < columns.end; column += columns.step) {
          const T value = input.get<T>({place[0], place[1], row, column});
          sum = add(sum, value);
          largest = maximum(largest, value);
        }
      }
      output.set(place, pooling.is_maximum ? largest : sum / static_cast<T>(pooling.divisor_of(rows, columns)));
    });
  });
}

}  // namespace ferrule::kernels::reference
