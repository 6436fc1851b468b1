// Convolutions and matrix products as integer nodes, with the clamps and the residual addition behind them.
#include "kernels/simd/compressed/integer_layer.hpp"
#include "kernels/simd/convolution.hpp"
#include "kernels/simd/depthwise.hpp"
#include "kernels/simd/padding.hpp"
#include "kernels/simd/quantize.hpp"
#include "kernels/simd/winograd.hpp"
#include "multiplication.hpp"

namespace ferrule::cpu {
namespace {

/// The weight less its zero points, in its own order.
std::vector<int16_t> centred(Value weight) {
  const Quantization quantization = weight.quantization();
  const int64_t count = weight.element_count();
  const int64_t run = quantization.axis < 0 ? count : view_of(weight, weight.order()).strides[quantization.axis];
  std::vector<int16_t> numbers(count);
  for (int64_t start = 0; start < count; start += run) {
    simd::widen(weight.dtype(), weight.constant<std::byte>() + start, run,
                static_cast<int16_t>(quantization.zero_points[start / run % quantization.zero_points.size()]),
                &numbers[start]);
  }
  return numbers;
}

struct IntegerLayer {
  Value input;
  Value weight;
  std::optional<Value> bias;
  DimOrder order;  ///< of the input and the result
  simd::Padding padding;
  simd::Product product;
  TensorView filters;
  std::optional<simd::Winograd> winograd{};
};

/// Whether float32 sums by Winograd's method stay well within a step of the result, whatever the input.
bool is_fine_in_floats(const std::vector<int16_t>& weights, const simd::Requantization& change, int64_t channels) {
  constexpr double kLargestError = 0x1p-16;  // as a share of the largest sum
  const int64_t depth = std::ssize(weights) / channels;
  for (int64_t channel = 0; channel < channels; ++channel) {
    double largest = std::abs(static_cast<double>(change.starts[channel]));
    for (const int16_t weight : std::span(weights).subspan(channel * depth, depth)) largest += 255 * std::abs(weight);
    if (largest * kLargestError * change.scales[channel] > 0.25) return false;
  }
  return true;
}

/// Without dot-product instructions, integers that cannot saturate are hardly faster than floats, and Winograd's method
/// on floats is. Returns false if the layer does not suit it.
bool run_winograd(Visit& visit, const IntegerLayer& layer, const simd::Winograd& shape,
                  const simd::IntegerEpilogue& epilogue) {
  const int64_t channels = layer.weight.size(0);
  const std::vector<int16_t> weights = centred(layer.weight);
  const simd::Requantization change = requantization_of(layer.input, layer.weight, layer.bias, epilogue, channels);
  if (layer.weight.order().front() != 0 || !is_fine_in_floats(weights, change, channels)) return false;
  const plugin::Host host = visit.host();
  const std::string name =
      fmt::format("cpu winograd{} less {}", layout_text(shape.weight), layer.weight.quantization().zero_points);
  const auto* packed = static_cast<const float*>(
      host.pack(layer.weight, name + std::to_string(shape.side), shape.packed_size(), [&](void* to) {
        shape.pack(host, std::vector<float>(weights.begin(), weights.end()).data(), static_cast<float*>(to));
      }));
  const simd::WinogradConvolver convolver(host, shape);
  Quantization in_steps = layer.input.quantization();
  in_steps.scales = {1};
  const Conversion conversion{layer.input.dtype(), in_steps};
  const int64_t count = layer.input.element_count();
  const int64_t pixels = shape.output.element_count() / channels;
  const int64_t sums_start = simd::in_whole_lines(count);
  const int64_t spare_start = sums_start + simd::in_whole_lines(pixels * channels);
  visit.run(
      [=, input = visit.index_of(layer.input), residual = epilogue.residual,
       bias = std::vector<float>(change.starts.begin(), change.starts.end())](const Call& call) {
        auto* const image = call.scratch<float>();
        host.parallel_for(count, simd::kGrain, [&](int64_t begin, int64_t end) {
          conversion.read(call.input(input), begin, end - begin, image + begin);
        });
        convolver({image, packed, {bias.data(), nullptr, {}}, image + spare_start, image + sums_start});
        host.parallel_for(pixels, simd::grain_for(channels), [&](int64_t begin, int64_t end) {
          const int64_t first = begin * channels;
          requantize_rows(image + sums_start + first, true, end - begin, channels, change,
                          residual ? call.input<std::byte>(*residual) + first : nullptr,
                          call.output<std::byte>() + first);
        });
      },
      (spare_start + convolver.scratch_floats()) * sizeof(float));
  return true;
}

void run_layer(Visit& visit, const Node& node, const IntegerLayer& layer, const Settings& settings) {
  const simd::Product& product = layer.product;
  simd::require_bytes(layer.input, layer.weight, node.output());
  plugin::require(product.depth() > 0, "its weight is empty");
  const size_t input = visit.take(layer.input, layer.order);
  visit.take(layer.weight, layer.weight.order());
  const simd::IntegerEpilogue epilogue = simd::claim_integer_epilogue(visit, node, layer.order);

  const int64_t channels = product.groups * product.columns;
  const std::vector<int8_t> zero_points = simd::zero_points_of(layer.weight, channels);
  const bool is_symmetric = std::ranges::count(zero_points, 0) == channels;
  const auto arithmetic =
      is_symmetric && settings.extensions.has_byte_dots ? simd::Arithmetic::kQuads : simd::Arithmetic::kPairs;
  const double cycles = cycles_in(arithmetic, product);
  const bool prefers_floats =
      arithmetic == simd::Arithmetic::kPairs && layer.winograd && layer.winograd->cycles() < 0.8 * cycles;
  visit.estimate(prefers_floats ? layer.winograd->cycles() : cycles);
  if (visit.is_dry_run() || (prefers_floats && run_winograd(visit, layer, *layer.winograd, epilogue))) return;

  const plugin::Host host = visit.host();
  simd::WeightLayout layout = layout_for(product, simd::Storage::kInt8, arithmetic, settings.extensions);
  layout.has_zero_points = !is_symmetric;
  const std::byte* packed = packed_compressed(
      host, layer.weight, layout,
      fmt::format("{} less {}", layout_text(layer.filters), is_symmetric ? std::vector<int8_t>() : zero_points),
      [&] { return simd::WeightSource{layer.filters.at(layer.weight.constant<std::byte>()), false, {}, zero_points}; });
  const DType dtype = layer.input.dtype();
  const auto zero_point = static_cast<int32_t>(layer.input.quantization().zero_point());
  const int32_t zero = zero_in(arithmetic, dtype, zero_point);
  simd::Requantization change = requantization_of(layer.input, layer.weight, layer.bias, epilogue, channels);
  simd::take_off_zero(host, layer.weight, layer.filters, zero, change.starts);

  // Windows overlap, so their image is converted once, as it is padded.
  const bool has_windows = layer.padding.is_needed() || product.segments.size() > 1;
  const simd::CompressedMultiplier multiplier(host, product, layout, has_windows);
  const size_t image_size = layer.padding.image().element_count() * 4 / numbers_in_a_word(arithmetic) + 4;
  visit.run(
      [=, padding = layer.padding, residual = epilogue.residual,
       zero_bits = static_cast<uint8_t>(zero_point)](const Call& call) {
        const auto convert = [&](const std::byte* from, int64_t count, void* to) {
          simd::convert_left(arithmetic, dtype, zero_point, from, count, to);
        };
        if (has_windows && arithmetic == simd::Arithmetic::kPairs) {
          padding(host, call.input<std::byte>(input), call.scratch<int16_t>(), convert);
        } else if (has_windows) {
          padding(host, call.input<std::byte>(input), call.scratch<uint8_t>(), convert, static_cast<uint8_t>(zero));
        }
        multiplier({dtype, has_windows ? call.scratch() : call.input(input), &zero_bits}, packed, change,
                   residual ? call.input<std::byte>(*residual) : nullptr, call.scratch<std::byte>(),
                   call.output<std::byte>());
      },
      has_windows ? image_size : multiplier.scratch_size());
}

/// Goes through float32 a row at a time, with the change of scale folded into the weights.
void run_depthwise(Visit& visit, const Node& node, const simd::Depthwise& depthwise) {
  const Value input = node.value("input");
  const Value weight = node.value("weight");
  const int64_t taps = depthwise.rows.taps * depthwise.columns.taps;
  simd::require_bytes(input, weight, node.output());
  const size_t index = visit.take(input, channels_last_order(4));
  visit.take(weight);
  const simd::IntegerResult result = simd::claim_clamp(visit, node);
  visit.give(result.value, channels_last_order(4));
  visit.estimate(2 * depthwise.cycles());
  if (visit.is_dry_run()) return;

  const simd::Requantization change =
      simd::requantization_of(input, weight, node.optional_value("bias"), {result}, depthwise.channels);
  const std::vector<int16_t> numbers = centred(weight);
  std::vector<float> weights(numbers.size());
  for (int64_t at = 0; at < std::ssize(numbers); ++at)
    weights[at % taps * depthwise.channels + at / taps] = static_cast<float>(numbers[at]) * change.scales[at / taps];
  std::vector<float> offsets(depthwise.channels);
  for (int64_t at = 0; at < depthwise.channels; ++at)
    offsets[at] = static_cast<float>(change.starts[at]) * change.scales[at] + change.range.zero_point;
  Quantization from = input.quantization();
  Quantization to = result.quantization;
  from.scales = to.scales = {1};
  to.zero_points = {0};
  const simd::SlidingDepthwise sliding(visit.host(), depthwise, 2 * depthwise.cycles());
  visit.run(
      [=, from_dtype = input.dtype(), to_dtype = node.output().dtype(), from_size = depthwise.input_row_size(),
       to_size = depthwise.output_row_size()](const Call& call) {
        sliding(
            weights.data(), {offsets.data(), nullptr, {}}, call.scratch<float>(), nullptr,
            [&](int64_t row, float* floats) {
              simd::dequantize(from, from_dtype, call.input<std::byte>(index) + row * from_size, floats, from_size);
            },
            [&](int64_t row, const float* floats) {
              simd::quantize(to, floats, to_dtype, call.output<std::byte>() + row * to_size, to_size);
            });
      },
      sliding.scratch_floats() * sizeof(float));
}

}  // namespace

void visit_integer_convolution(Visit& visit, const Node& node, const Settings& settings) {
  const kernels::Convolution geometry = kernels::convolution_of(node);
  const Value input = node.value("input");
  const Value weight = node.value("weight");
  const DimOrder order = channels_last_order(input.rank());
  const TensorView filters = view_of(weight, weight.order());
  const TensorView output = view_of(node.output(), order);
  if (is_depthwise(node)) {
    const simd::Depthwise depthwise(geometry, view_of(input, order), filters, output);
    if (depthwise.rows.span() <= simd::SlidingDepthwise::kLargestSpan) return run_depthwise(visit, node, depthwise);
  }
  // Its packed weights are twenty times as large, so only small layers get it.
  constexpr int64_t kMostWinogradWeights = 128 * 128 * 9;
  std::optional<simd::Winograd> winograd;
  if (weight.element_count() <= kMostWinogradWeights)
    winograd = simd::Winograd::best_for(geometry, float_view_of(input, order), float_view_of(weight, weight.order()),
                                        float_view_of(node.output(), order));
  const simd::Padding padding(geometry, input.shape(), order);
  run_layer(
      visit, node,
      {input, weight, node.optional_value("bias"), order, padding,
       simd::product_of(geometry, padding.image(), filters, output), simd::filters_of(geometry, filters), winograd},
      settings);
}

void visit_integer_product(Visit& visit, const Node& node, const Settings& settings) {
  const plugin::MatrixProduct operands = matrix_product_of(node);
  const auto [batch, rows, depth, columns] = operands.sizes;
  run_layer(visit, node,
            {operands.left, operands.right, operands.bias, contiguous_order(operands.left.rank()),
             simd::Padding({}, {rows, depth}, {0, 1}), simd::product_of(batch, rows, depth, columns),
             right_side_of(operands)},
            settings);
}

}  // namespace ferrule::cpu
