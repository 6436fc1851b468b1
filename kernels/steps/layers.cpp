#include "kernels/steps/layers.hpp"

#include <algorithm>
#include <functional>

#include "kernels/simd/convolution.hpp"
#include "kernels/simd/depthwise.hpp"
#include "kernels/simd/integer_product.hpp"
#include "kernels/simd/pooling.hpp"
#include "kernels/simd/reduction.hpp"
#include "kernels/steps/elementwise.hpp"
#include "kernels/steps/movement.hpp"

namespace ferrule::kernels::steps {
namespace {

Operand widened(StepList& steps, const Operand& operand) {
  return is_float(operand.dtype()) && size_of(operand.dtype()) == 2 ? converted(steps, operand, DType::kFloat32)
                                                                    : operand;
}

DType sum_dtype(DType operands) {
  if (is_float(operands)) return DType::kFloat32;
  return operands == DType::kInt16 ? DType::kInt32 : DType::kInt64;
}

/// `right` is a view of [groups, columns, depth...], and `bias` is dense if there is one.
Operand multiply(StepList& steps, const simd::Product& product, const Operand& left, const Operand& right,
                 const std::optional<Operand>& bias, const TensorView& result) {
  const plugin::Host host = steps.host();
  const bool is_integer = left.dtype() == DType::kInt16;
  const int64_t length = product.segment_length;
  const size_t size = is_integer ? simd::packed_integer_size(right.view, length) : simd::packed_size(right.view);
  std::vector<Operand> inputs{left};
  inputs.push_back(steps.add({right}, dense_view(DType::kUInt8, {static_cast<int64_t>(size)}),
                             [=](Views from, const TensorView& to) {
                               is_integer ? simd::pack_integers(host, from[0], length, to.first<int16_t>())
                                          : simd::pack(host, from[0], to.first<float>());
                             }));
  if (bias) inputs.push_back(*bias);
  if (is_integer) {
    return steps.add(inputs, result,
                     [multiplier = simd::IntegerMultiplier(host, product)](Views from, const TensorView& to) {
                       multiplier(from[0].first<int16_t>(), from[1].first<int16_t>(),
                                  from.size() > 2 ? from[2].first<int32_t>() : nullptr, to.first<int32_t>());
                     });
  }
  return steps.add(inputs, result, [multiplier = simd::Multiplier(host, product)](Views from, const TensorView& to) {
    multiplier(from[0].first<float>(), from[1].first<float>(),
               {from.size() > 2 ? from[2].first<float>() : nullptr, nullptr, {}}, to.first<float>());
  });
}

Operand convolve_depthwise(StepList& steps, const Convolution& convolution, const Operand& input, const Operand& weight,
                           const std::optional<Operand>& bias, TensorView result) {
  std::vector<Operand> inputs{in_order(steps, converted(steps, input, DType::kFloat32), channels_last_order(4)),
                              in_order(steps, converted(steps, weight, DType::kFloat32), {1, 2, 3, 0})};
  if (bias) inputs.push_back(*bias);
  result.dtype = DType::kFloat32;
  const simd::Depthwise depthwise(convolution, input.view, weight.view, result);
  return steps.add(inputs, result, [=, host = steps.host()](Views from, const TensorView& to) {
    depthwise.convolve(host, from[0].first<float>(), from[1].first<float>(),
                       {from.size() > 2 ? from[2].first<float>() : nullptr, nullptr, {}}, to.first<float>());
  });
}

/// The input with all the padding that the windows reach.
Operand padded_image(StepList& steps, const Convolution& convolution, const Operand& input, const Operand& weight,
                     const Shape& result) {
  Shape start(result.size());
  Shape shape = input.shape();
  for (size_t dim = 2; dim < shape.size(); ++dim) {
    const Window& window = convolution.axes[dim - 2];
    start[dim] = window.padding;
    shape[dim] = std::max(shape[dim] + window.padding,
                          (result[dim] - 1) * window.stride + (weight.view.shape[dim] - 1) * window.dilation + 1);
  }
  return pad(steps, input, scalar(steps, 0, input.dtype()), start, shape, channels_last_order(shape.size()));
}

}  // namespace

Operand convolve(StepList& steps, const Convolution& convolution, const Operand& input, const Operand& weight,
                 const Operand& bias, const Shape& result) {
  const TensorView output = TensorView::dense(sum_dtype(input.dtype()), result, channels_last_order(result.size()));
  const Operand addend = in_c_order(steps, converted(steps, bias, output.dtype));
  const Operand image = widened(steps, input);
  const Operand filters = widened(steps, weight);
  if (convolution.is_transposed || input.dtype() == DType::kInt32) {
    return steps.add({image, filters, addend}, output, [=](Views from, const TensorView& to) {
      reference::convolve(convolution, from[0], from[1], from[2], to);
    });
  }
  if (result.size() == 4 && result[1] == convolution.groups && weight.view.shape[1] == 1) {
    if (is_float(input.dtype())) return convolve_depthwise(steps, convolution, image, filters, addend, output);
    // float32 holds the sum of this many products of 9-bit numbers exactly.
    if (weight.view.shape[2] * weight.view.shape[3] <= 256) {
      const Operand sums = convolve_depthwise(steps, convolution, image, filters, {}, output);
      return map<int32_t, float, int32_t>(
          steps, {sums, reshaped(steps, addend, {result[1], 1, 1})},
          [](float sum, int32_t more) { return static_cast<int64_t>(static_cast<int32_t>(sum)) + more; });
    }
  }
  const Operand padded = padded_image(steps, convolution, image, filters, result);
  return multiply(steps, simd::product_of(convolution, padded.view, filters.view, output), padded,
                  filters.with(simd::filters_of(convolution, filters.view)), addend, output);
}

Operand multiply_matrices(StepList& steps, const Operand& left, const Operand& right) {
  const auto [batch, rows, depth] = std::tuple(left.view.shape[0], left.view.shape[1], left.view.shape[2]);
  const int64_t columns = right.view.shape[2];
  const TensorView result = dense_view(sum_dtype(left.dtype()), {batch, rows, columns});
  if (left.dtype() == DType::kInt32) {
    return steps.add({left, right}, result,
                     [](Views from, const TensorView& to) { reference::multiply_matrices(from[0], from[1], to); });
  }
  return multiply(steps, simd::product_of(batch, rows, depth, columns), in_c_order(steps, widened(steps, left)),
                  permuted(widened(steps, right), {0, 2, 1}), {}, result);
}

Operand pool(StepList& steps, const Pooling& pooling, const Operand& input) {
  const DimOrder order = channels_last_order(4);
  const Shape shape{input.view.shape[0], input.view.shape[1], std::ssize(pooling.rows), std::ssize(pooling.columns)};
  const bool fits_float32 =
      is_float(input.dtype()) ? input.dtype() != DType::kFloat64 : pooling.is_maximum && size_of(input.dtype()) <= 2;
  if (!fits_float32) {
    const DType dtype = is_float(input.dtype()) || pooling.is_maximum ? input.dtype() : DType::kInt64;
    return steps.add({input}, TensorView::dense(dtype, shape, order),
                     [=](Views from, const TensorView& to) { reference::pool(pooling, from[0], to); });
  }
  const Operand result =
      steps.add({in_order(steps, converted(steps, input, DType::kFloat32), order)},
                TensorView::dense(DType::kFloat32, shape, order),
                [=, host = steps.host()](Views from, const TensorView& to) { simd::pool(host, pooling, from[0], to); });
  return is_float(input.dtype()) ? result : converted(steps, result, input.dtype());
}

Operand reduce(StepList& steps, reference::Reduction reduction, const Operand& input, int64_t dim) {
  using enum reference::Reduction;
  Shape shape = input.shape();
  shape[dim] = 1;
  const bool is_index = reduction == kIndexOfMaximum || reduction == kIndexOfMinimum;
  if (is_index || !is_float(input.dtype()) || input.dtype() == DType::kFloat64) {
    return steps.add({input}, dense_view(is_index ? DType::kInt64 : input.dtype(), shape),
                     [=](Views from, const TensorView& to) { reference::reduce(reduction, from[0], to); });
  }
  simd::ReductionShape sizes{.length = input.view.shape[dim]};
  for (int64_t other = 0; other < input.view.rank; ++other) (other < dim ? sizes.outer : sizes.inner) *= shape[other];
  simd::Reduction kind = simd::Reduction::kSum;
  if (reduction != kSum) kind = reduction == kMaximum ? simd::Reduction::kMaximum : simd::Reduction::kMinimum;
  const Operand result = steps.add({in_c_order(steps, widened(steps, input))}, dense_view(DType::kFloat32, shape),
                                   [=, host = steps.host()](Views from, const TensorView& to) {
                                     simd::reduce(host, kind, sizes, from[0].first<float>(), to.first<float>());
                                   });
  return converted(steps, result, input.dtype());
}

}  // namespace ferrule::kernels::steps
