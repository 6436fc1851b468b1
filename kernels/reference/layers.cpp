// Matrix products, convolution and pooling.
#include <limits>

#include "kernels/reference/kernels.hpp"

namespace ferrule::kernels::reference {
namespace {

/// The sum of `count` products, from the two indices on along the two dims.
template <class T>
T dot(const TensorView& left, const Index& left_index, int64_t left_dim, const TensorView& right,
      const Index& right_index, int64_t right_dim, int64_t count) {
  return dispatch(left.dtype, [&]<class Stored>(Stored) {
    const Stored* first = static_cast<const Stored*>(left.data) + left.offset_of(left_index);
    const Stored* second = static_cast<const Stored*>(right.data) + right.offset_of(right_index);
    T sum = 0;
    for (int64_t at = 0; at < count; ++at) {
      sum = add(sum, multiply(convert<T>(first[at * left.strides[left_dim]]),
                              convert<T>(second[at * right.strides[right_dim]])));
    }
    return sum;
  });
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

}  // namespace

void multiply_matrices(const TensorView& left, const TensorView& right, const TensorView& output) {
  in_wide_type(left.dtype, [&]<class T>(T) {
    for_each_index(output, [&](const Index& at) {
      output.set(at, dot<T>(left, {at[0], at[1], 0}, 2, right, {at[0], 0, at[2]}, 1, left.shape[2]));
    });
  });
}

void convolve(const Convolution& convolution, const TensorView& input, const TensorView& weight,
              const std::optional<TensorView>& bias, const TensorView& output) {
  const bool is_transposed = convolution.is_transposed;
  const int64_t group_inputs = input.shape[1] / convolution.groups;
  const int64_t group_outputs = output.shape[1] / convolution.groups;
  const TensorView taps = weight.sliced(0, 0, 1).sliced(1, 0, 1);
  for_each_index(output, [&](const Index& place) {
    const int64_t first_input = place[1] / group_outputs * group_inputs;
    double sum = bias ? bias->get<double>({place[1]}) : 0;
    for_each_index(taps, [&](Index tap) {
      Index source{place[0], first_input};
      for (int64_t dim = 2; dim < input.rank; ++dim) {
        const auto position =
            input_position(convolution.axes[dim - 2], is_transposed, place[dim], tap[dim], input.shape[dim]);
        if (!position) return;
        source[dim] = *position;
      }
      // The weight is [outputs, inputs of a group, ...], or when transposed [inputs, outputs of a group, ...].
      tap[0] = is_transposed ? first_input : place[1];
      tap[1] = is_transposed ? place[1] % group_outputs : 0;
      sum += dot<double>(input, source, 1, weight, tap, is_transposed ? 0 : 1, group_inputs);
    });
    output.set(place, sum);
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
