// Plain loops for every dtype and any strides, meant to be obviously right. Floats are computed as double and
// rounded once; integers and bools as int64, which then wraps to the output's width.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "kernels/tensor_view.hpp"
#include "kernels/window.hpp"

namespace ferrule::kernels::reference {

/// Calls the function with a zero of the type that the dtype is computed in.
template <class Function>
void in_wide_type(DType dtype, const Function& function) {
  is_float(dtype) ? function(double{}) : function(int64_t{});
}

/// Arithmetic in which integers wrap, as PyTorch's do.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
T add(T left, T right) {
  return static_cast<T>(static_cast<Wrapping<T>>(left) + static_cast<Wrapping<T>>(right));
}

template <class T>
T multiply(T left, T right) {
  return static_cast<T>(static_cast<Wrapping<T>>(left) * static_cast<Wrapping<T>>(right));
}

/// These two return NaN if either side is one.
template <class T>
T maximum(T left, T right) {
  return left > right || std::isnan(left) ? left : right;
}

template <class T>
T minimum(T left, T right) {
  return left < right || std::isnan(left) ? left : right;
}

/// output = function(inputs...), element by element, with the inputs read as T. They must have the output's shape.
template <class T, class Function, class... Views>
void map(const TensorView& output, const Function& function, const Views&... inputs) {
  // One line at a time, along the longest dim.
  const auto dim = std::max_element(output.shape.begin(), output.shape.begin() + output.rank) - output.shape.begin();
  const int64_t length = output.rank == 0 ? 1 : output.shape[dim];
  for_each_index(output.sliced(dim, 0, std::min<int64_t>(length, 1)), [&](const Index& index) {
    [&, first = output.offset_of(index)](const auto... starts) {
      for (int64_t at = 0; at < length; ++at) {
        store_as(output.dtype, output.data, first + at * output.strides[dim],
                 function(load_as<T>(inputs.dtype, inputs.data, starts + at * inputs.strides[dim])...));
      }
    }(inputs.offset_of(index)...);
  });
}

/// Converts between dtypes too.
void copy(const TensorView& from, const TensorView& to);
/// Throws if an index is out of range.
void index_select(const TensorView& input, int64_t dim, const TensorView& indices, const TensorView& output);

/// Combines each slice of the source with the output's slice at its index. Throws, before it writes anything, if an
/// index is out of range.
enum class Update : uint8_t { kCopy, kSum, kProduct, kMaximum, kMinimum };
void update_slices(Update update, const TensorView& source, int64_t dim, const TensorView& indices,
                   const TensorView& output);

/// Along the last dim, stably, with NaN as the largest. The output is int64 in C order.
void argsort(const TensorView& input, bool descends, const TensorView& output);

enum class Reduction : uint8_t { kSum, kMaximum, kMinimum, kIndexOfMaximum, kIndexOfMinimum };
/// The output has the input's rank, with size 1 in the dims to reduce.
void reduce(Reduction reduction, const TensorView& input, const TensorView& output);
void cumulative_sum(const TensorView& input, int64_t dim, const TensorView& output);

/// [batch, rows, depth] by [batch, depth, columns]
void multiply_matrices(const TensorView& left, const TensorView& right, const TensorView& output);
void convolve(const Convolution& convolution, const TensorView& input, const TensorView& weight,
              const std::optional<TensorView>& bias, const TensorView& output);
void pool(const Pooling& pooling, const TensorView& input, const TensorView& output);

}  // namespace ferrule::kernels::reference
