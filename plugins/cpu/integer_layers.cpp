// Convolutions and matrix products as integer nodes. Operands are widened to 16 bits, so that no sum saturates.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include "kernels/simd/convolution.hpp"
#include "kernels/simd/depthwise.hpp"
#include "kernels/simd/integer_product.hpp"
#include "kernels/simd/padding.hpp"
#include "kernels/simd/quantize.hpp"

#include "layer.hpp"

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

simd::Requantization requantization_of(Value input, Value weight, const std::optional<Value>& bias,
                                       const Quantization& to, int64_t channels) {
  const std::vector<double> weight_scales = weight.quantization().scales;
  const double ratio = input.quantization().scale() / to.scale();
  simd::Requantization change{{}, {}, static_cast<float>(to.minimum), static_cast<float>(to.maximum)};
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double scale = ratio * of_channel(weight_scales, channel);
    change.scales.push_back(static_cast<float>(scale));
    change.offsets.push_back(static_cast<float>((bias ? bias->constant<int32_t>()[channel] * scale : 0) +
                                                static_cast<double>(to.zero_point())));
  }
  for (std::vector<float>* list : {&change.scales, &change.offsets}) list->resize(channels + 2 * simd::lane_count());
  return change;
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

void run_layer(Visit& visit, const Node& node, const IntegerLayer& layer) {
  const simd::Product& product = layer.product;
  require_bytes(layer.input, layer.weight, node.output());
  const size_t input = visit.take(layer.input, layer.order);
  visit.take(layer.weight, layer.weight.order());
  const Result result = claim_clamp(visit, node);
  visit.give(result.value, layer.order);
  visit.estimate(product.cycles() / 2);
  if (visit.is_dry_run()) return;

  const plugin::Host host = visit.host();
  const std::string packing =
      fmt::format("cpu pairs of {}{} along {} less {}", product.segment_length, layout_text(layer.filters),
                  layer.weight.quantization().axis, layer.weight.quantization().zero_points);
  const auto* packed = static_cast<const int16_t*>(host.pack(
      layer.weight, packing, simd::packed_integer_size(layer.filters, product.segment_length), [&](void* bytes) {
        simd::pack_integers(host, layer.filters.at(centred(layer.weight).data()), product.segment_length,
                            static_cast<int16_t*>(bytes));
      }));
  const auto widen =
      [dtype = layer.input.dtype(), zero_point = static_cast<int16_t>(layer.input.quantization().zero_point())](
          const std::byte* from, int64_t count, int16_t* to) { simd::widen(dtype, from, count, zero_point, to); };
  visit.run(
      [=, padding = layer.padding, multiplier = simd::IntegerMultiplier(host, product),
       change = requantization_of(layer.input, layer.weight, layer.bias, result.quantization,
                                  product.groups * product.columns)](const Call& call) {
        padding(host, call.input<std::byte>(input), call.scratch<int16_t>(), widen);
        multiplier(call.scratch<int16_t>(), packed, change, call.output());
      },
      (layer.padding.image().element_count() + 1) * sizeof(int16_t));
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
  Quantization from = input.quantization();
  Quantization to = result.quantization;
  from.scales = to.scales = {1};
  to.zero_points = {0};
  const simd::SlidingDepthwise sliding(visit.host(), depthwise, 2 * depthwise.cycles());
  visit.run(
      [=, from_dtype = input.dtype(), to_dtype = node.output().dtype(), from_size = depthwise.input_row_size(),
       to_size = depthwise.output_row_size()](const Call& call) {
        sliding(
            weights.data(), {change.offsets.data(), nullptr, {}}, call.scratch<float>(), nullptr,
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

void visit_integer_convolution(Visit& visit, const Node& node) {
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
             simd::product_of(geometry, padding.image(), filters, output), simd::filters_of(geometry, filters)});
}

void visit_integer_product(Visit& visit, const Node& node) {
  const plugin::MatrixProduct operands = matrix_product_of(node);
  const auto [batch, rows, depth, columns] = operands.sizes;
  run_layer(visit, node,
            {operands.left, operands.right, operands.bias, contiguous_order(operands.left.rank()),
             simd::Padding({}, {rows, depth}, {0, 1}), simd::product_of(batch, rows, depth, columns),
             right_side_of(operands)});
}

}  // namespace ferrule::cpu
