// Convolutions and matrix products as integer nodes, with the clamps and the residual addition behind them.
#include <cfloat>

#include "kernels/simd/compressed/strip.hpp"
#include "kernels/simd/convolution.hpp"
#include "kernels/simd/depthwise.hpp"
#include "kernels/simd/padding.hpp"
#include "kernels/simd/quantize.hpp"
#include "multiplication.hpp"

namespace ferrule::cpu {
namespace {

template <class T>
T of_channel(const std::vector<T>& list, int64_t channel) {
  return list[channel % std::ssize(list)];
}

void require_bytes(Value input, Value weight, Value result) {
  plugin::require(size_of(input.dtype()) == 1 && size_of(weight.dtype()) == 1 && size_of(result.dtype()) == 1,
                  "its integer layers are all in int8 or uint8");
  plugin::require(weight.is_constant(), "the weight of an integer layer must be constant");
}

/// The chain's result, with the range that the chain leaves it.
struct Result {
  Value value;
  Quantization quantization;
};

/// Claims a clamp behind the layer that only narrows the range.
Result claim_clamp(Visit& visit, const Node& node) {
  const Quantization own = node.output().quantization();
  const std::optional<Node> next = visit.sole_user(node.output());
  const auto bounds = next ? clamp_bounds_of(*next) : std::nullopt;
  if (!next || !bounds || !next->is_quantized() || next->output().dtype() != node.output().dtype() ||
      !next->output().quantization().means_the_same_as(own) || !visit.claim(*next))
    return {node.output(), own};
  const Quantization after = next->output().quantization();
  Quantization both = own;
  for (int64_t* end : {&both.minimum, &both.maximum})
    *end = std::clamp(*end, after.quantize(bounds->first), after.quantize(bounds->second));
  return {next->output(), both};
}

simd::Requantization::Range range_of(const Quantization& quantization) {
  return {static_cast<float>(quantization.zero_point()), static_cast<float>(quantization.minimum),
          static_cast<float>(quantization.maximum)};
}

simd::Requantization requantization_of(Value input, Value weight, const std::optional<Value>& bias,
                                       const Quantization& to, int64_t channels) {
  const std::vector<double> weight_scales = weight.quantization().scales;
  const double ratio = input.quantization().scale() / to.scale();
  const int64_t padded = channels + simd::kStripBlocks * simd::lane_count();
  simd::Requantization change{std::vector<int32_t>(padded), std::vector<float>(padded), range_of(to)};
  for (int64_t channel = 0; channel < channels; ++channel) {
    change.starts[channel] = bias ? bias->constant<int32_t>()[channel] : 0;
    change.scales[channel] = static_cast<float>(std::min<double>(ratio * of_channel(weight_scales, channel), FLT_MAX));
  }
  return change;
}

struct Residual {
  Value value;
  Result sum;
};

/// Claims an addition of the layer's result and another tensor of bytes, and a clamp behind that.
std::optional<Residual> claim_residual(Visit& visit, Value result) {
  const std::optional<Node> next = visit.sole_user(result);
  if (!next || next->target() != "aten.add.Tensor" || !next->is_quantized()) return {};
  const Value other = next->value(next->value("self") == result ? "other" : "self");
  const Value sum = next->output();
  if (other == result || other.shape() != result.shape() || !other.is_quantized() || size_of(other.dtype()) != 1 ||
      size_of(sum.dtype()) != 1 || !visit.claim(*next))
    return {};
  return Residual{other, claim_clamp(visit, *next)};
}

simd::Requantization::Addition addition_of(const Residual& residual, const Quantization& own) {
  const Quantization other = residual.value.quantization();
  const double scale = residual.sum.quantization.scale();
  return {residual.value.dtype(), static_cast<float>(other.zero_point()), static_cast<float>(other.scale() / scale),
          static_cast<float>(own.scale() / scale), range_of(residual.sum.quantization)};
}

/// For each output channel, as an int8 weight would have it.
std::vector<int8_t> zero_points_of(Value weight, int64_t channels) {
  const std::vector<int64_t> given = weight.quantization().zero_points;
  std::vector<int8_t> zero_points(channels);
  for (int64_t channel = 0; channel < channels; ++channel)
    zero_points[channel] = static_cast<int8_t>(of_channel(given, channel) - lowest_of(weight.dtype()) + INT8_MIN);
  return zero_points;
}

/// The weight less its zero points, in its own order.
std::vector<int16_t> centred(Value weight) {
  const Quantization quantization = weight.quantization();
  const int64_t count = weight.element_count();
  const int64_t run = quantization.axis < 0 ? count : view_of(weight, weight.order()).strides[quantization.axis];
  std::vector<int16_t> numbers(count);
  for (int64_t start = 0; start < count; start += run) {
    simd::widen(weight.dtype(), weight.constant<std::byte>() + start, run,
                static_cast<int16_t>(of_channel(quantization.zero_points, start / run)), &numbers[start]);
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
};

/// Quads multiply the stored numbers, so the input's zero point times each column's weights must be taken off.
void take_off_zero(plugin::Host host, const IntegerLayer& layer, int32_t zero, std::vector<int32_t>& starts) {
  const int64_t channels = layer.product.groups * layer.product.columns;
  const auto* sums = static_cast<const int32_t*>(
      host.pack(layer.weight, "cpu sums" + layout_text(layer.filters), channels * sizeof(int32_t), [&](void* to) {
        simd::sum_columns(host, layer.filters.at(layer.weight.constant<std::byte>()), static_cast<int32_t*>(to));
      }));
  for (int64_t channel = 0; channel < channels; ++channel)
    starts[channel] = static_cast<int32_t>(starts[channel] - int64_t{zero} * sums[channel]);
}

void run_layer(Visit& visit, const Node& node, const IntegerLayer& layer, const Settings& settings) {
  const simd::Product& product = layer.product;
  require_bytes(layer.input, layer.weight, node.output());
  plugin::require(product.depth() > 0, "its weight is empty");
  const size_t input = visit.take(layer.input, layer.order);
  visit.take(layer.weight, layer.weight.order());
  const Result own = claim_clamp(visit, node);
  const std::optional<Residual> residual = claim_residual(visit, own.value);
  const size_t other = residual ? visit.take(residual->value, layer.order) : input;
  visit.give(residual ? residual->sum.value : own.value, layer.order);
  if (residual) visit.allow_reuse(residual->sum.value, residual->value);

  const int64_t channels = product.groups * product.columns;
  const std::vector<int8_t> zero_points = zero_points_of(layer.weight, channels);
  const bool is_symmetric = std::ranges::count(zero_points, 0) == channels;
  const auto arithmetic =
      is_symmetric && settings.extensions.has_byte_dots ? simd::Arithmetic::kQuads : simd::Arithmetic::kPairs;
  visit.estimate(cycles_in(arithmetic, product));
  if (visit.is_dry_run()) return;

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
  simd::Requantization change = requantization_of(layer.input, layer.weight, layer.bias, own.quantization, channels);
  if (zero != 0) take_off_zero(host, layer, zero, change.starts);
  if (residual) change.addition = addition_of(*residual, own.quantization);

  // Windows overlap, so their image is converted once, as it is padded.
  const bool has_windows = layer.padding.is_needed() || product.segments.size() > 1;
  const simd::CompressedMultiplier multiplier(host, product, layout, has_windows);
  const size_t image_size = layer.padding.image().element_count() * 4 / numbers_in_a_word(arithmetic) + 4;
  visit.run(
      [=, padding = layer.padding, zero_bits = static_cast<uint8_t>(zero_point)](const Call& call) {
        const auto convert = [&](const std::byte* from, int64_t count, void* to) {
          simd::convert_left(arithmetic, dtype, zero_point, from, count, to);
        };
        if (has_windows && arithmetic == simd::Arithmetic::kPairs) {
          padding(host, call.input<std::byte>(input), call.scratch<int16_t>(), convert);
        } else if (has_windows) {
          padding(host, call.input<std::byte>(input), call.scratch<uint8_t>(), convert, static_cast<uint8_t>(zero));
        }
        multiplier({dtype, has_windows ? call.scratch() : call.input(input), &zero_bits}, packed, change,
                   change.addition ? call.input<std::byte>(other) : nullptr, call.scratch<std::byte>(),
                   call.output<std::byte>());
      },
      has_windows ? image_size : multiplier.scratch_size());
}

/// Goes through float32 a row at a time, with the change of scale folded into the weights.
void run_depthwise(Visit& visit, const Node& node, const simd::Depthwise& depthwise) {
  const Value input = node.value("input");
  const Value weight = node.value("weight");
  const int64_t taps = depthwise.rows.taps * depthwise.columns.taps;
  require_bytes(input, weight, node.output());
  const size_t index = visit.take(input, channels_last_order(4));
  visit.take(weight);
  const Result result = claim_clamp(visit, node);
  visit.give(result.value, channels_last_order(4));
  visit.estimate(2 * depthwise.cycles());
  if (visit.is_dry_run()) return;

  const simd::Requantization change =
      requantization_of(input, weight, node.optional_value("bias"), result.quantization, depthwise.channels);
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
  const simd::Padding padding(geometry, input.shape(), order);
  run_layer(visit, node,
            {input, weight, node.optional_value("bias"), order, padding,
             simd::product_of(geometry, padding.image(), filters, output), simd::filters_of(geometry, filters)},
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
