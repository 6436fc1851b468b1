// oneDNN only sums. The zero points, the padding and the rounding are Ferrule's, so they are the same in any version.
#include "kernels/simd/compressed/integer_layer.hpp"

#include <algorithm>

#include "kernels/simd/padding.hpp"
#include "kernels/simd/quantize.hpp"
#include "layer.hpp"
#include "step.hpp"

namespace ferrule::onednn {
namespace {

namespace simd = kernels::simd;

/// Without VNNI, two products of up to 255 times a weight are added in an int16.
bool may_saturate(plugin::Value weight) {
  return std::ranges::any_of(std::span(weight.constant<int8_t>(), weight.element_count()),
                             [](int8_t number) { return number < -64 || number > 64; });
}

/// oneDNN passes a sum and its start through float32. They may cancel, so their error must be small beside a step.
bool rounds_finely(const simd::Requantization& change, int64_t depth) {
  const double largest = 2.0 * 255 * 128 * static_cast<double>(depth);
  return largest <= 0x1p24 || largest * 0x1p-23 * std::ranges::max(change.scales) <= 0.25;
}

kernels::TensorView filters_of(const Problem& problem) {
  kernels::TensorView filters{DType::kInt8, std::ssize(problem.weight.shape)};
  std::ranges::copy(problem.weight.shape, filters.shape.begin());
  std::ranges::copy(problem.weight.strides, filters.strides.begin());
  return problem.weight.shape.size() == problem.input.shape.size() ? filters.unsqueezed(0) : filters;
}

/// Makes the problem one of an image that is padded already, because oneDNN would pad with 0 and not the zero point.
simd::Padding move_padding_out(Problem& problem) {
  kernels::Convolution geometry;
  for (size_t axis = 0; axis < problem.window.strides.size(); ++axis) {
    geometry.axes.emplace_back().padding = problem.window.padding_before[axis];
    problem.window.padding_before[axis] = problem.window.padding_after[axis] = 0;
  }
  const DimOrder order = channels_last_order(problem.input.shape.size());
  simd::Padding padding(geometry, problem.input.shape, order);
  const kernels::TensorView& image = padding.image();
  problem.input = View::dense({image.shape.begin(), image.shape.begin() + image.rank}, order, DType::kUInt8);
  return padding;
}

}  // namespace

void run_integer_layer(plugin::Visit& visit, const plugin::Node& node, const Layer& layer) {
  simd::require_bytes(layer.input, layer.weight, node.output());
  plugin::require(layer.problem.kind == Problem::Kind::kConvolution && layer.weight.element_count() > 0,
                  "its integer layers are plain convolutions, and products with one matrix");
  const int64_t channels = layer.problem.output.shape[1];
  plugin::require(layer.weight.dtype() == DType::kInt8 &&
                      std::ranges::count(simd::zero_points_of(layer.weight, channels), 0) == channels,
                  "the weight of an integer layer must be int8 with a zero point of 0");
  const size_t input = visit.take(layer.input, layer.order);
  Step step{layer.problem, layer.weight, visit.take(layer.weight, layer.weight_order)};
  const simd::IntegerEpilogue epilogue = simd::claim_integer_epilogue(visit, node, layer.order);
  const auto change = std::make_shared<simd::Requantization>(
      requantization_of(layer.input, layer.weight, layer.bias, epilogue, channels));
  plugin::require(rounds_finely(*change, layer.weight.element_count() / channels),
                  "oneDNN rounds its sums to float32, which is too coarse for this result's scale");

  const uint8_t flip = layer.input.dtype() == DType::kInt8 ? 0x80 : 0;
  const auto zero = static_cast<uint8_t>(layer.input.quantization().zero_point() ^ flip);
  if (!visit.is_dry_run())
    simd::take_off_zero(visit.host(), layer.weight, filters_of(layer.problem), zero, change->starts);
  const simd::Padding padding = move_padding_out(step.problem);
  step.problem.weight.dtype = DType::kInt8;
  step.problem.output.dtype = DType::kInt32;
  step.bias = View::dense({channels}, {0}, DType::kInt32).layout();
  step.may_saturate = may_saturate(layer.weight);
  const size_t sums_size = step.problem.output.count() * sizeof(int32_t);
  const size_t image_offset = (sums_size / FERRULE_ALIGNMENT + 1) * FERRULE_ALIGNMENT;
  step.scratch_size = image_offset + step.problem.input.count();

  step.begin = [=, host = visit.host()](const plugin::Call& call) {
    if (flip == 0 && !padding.is_needed())
      return Step::Buffers{call.input(input), change->starts.data(), call.scratch()};
    uint8_t* const image = call.scratch<uint8_t>() + image_offset;
    const auto convert = [&](const uint8_t* from, int64_t count, uint8_t* to) {
      simd::flip_bits(flip, from, count, to);
    };
    padding(host, call.input<uint8_t>(input), image, convert, zero);
    return Step::Buffers{image, change->starts.data(), call.scratch()};
  };
  step.finish = [=, residual = epilogue.residual](const plugin::Call& call, int64_t first, int64_t count) {
    requantize_rows(call.scratch<int32_t>() + first, false, count / channels, channels, *change,
                    residual ? call.input<std::byte>(*residual) + first : nullptr, call.output<std::byte>() + first);
  };
  supply(visit, std::move(step));
}

}  // namespace ferrule::onednn
