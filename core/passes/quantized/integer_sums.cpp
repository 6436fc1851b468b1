#include "core/passes/quantized/integer_sums.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/graph/operator.hpp"

namespace ferrule::core {
namespace {

/// The ends of a range that includes 0. Doubles hold every sum that matters exactly, and cannot wrap.
struct Extent {
  double low = 0;
  double high = 0;

  double reach() const { return std::max(-low, high); }
  void add(double one_end, double other_end) {
    low += std::min(one_end, other_end);
    high += std::max(one_end, other_end);
  }
};

double zero_point_at(const Value& value, int64_t channel) {
  if (!value.quantization) return 0;
  const Ints& zero_points = value.quantization->zero_points;
  return static_cast<double>(zero_points[channel % std::ssize(zero_points)]);
}

/// Of any integer of the value's dtype, less its zero point. A caller's input need not keep to a narrower range.
Extent extent_of(const Value& value) {
  const auto [least, most] = std::ranges::minmax(value.quantization ? value.quantization->zero_points : Ints{0});
  return {static_cast<double>(lowest_of(value.type.dtype) - most),
          static_cast<double>(highest_of(value.type.dtype) - least)};
}

std::string overflow_past(int bits, double reach, int64_t terms) {
  if (reach < std::ldexp(1, bits - 1)) return "";
  return fmt::format("a sum of {} terms can reach {:.0f}, which overflows int{}", terms, reach, bits);
}

int bits_for_products(const Value& left, const Value& right) {
  return size_of(left.type.dtype) == 1 && size_of(right.type.dtype) == 1 ? 32 : 48;
}

/// Adds the extremes of each product with a constant weight to the sum of its output channel.
void add_products(const Value& weight, int64_t axis, const Extent& input, std::vector<Extent>& sums) {
  if (!weight.constant) return;
  const std::byte* const numbers = weight.constant->data();
  const Shape& shape = weight.type.shape;
  const Ints strides = strides_of(shape, weight.order);
  // A transposed convolution has its groups along dim 0, and the outputs of one group along the axis.
  const int64_t group_size = shape[0] / (std::ssize(sums) / shape[axis]);
  for (int64_t index = 0, count = element_count(shape); index < count; ++index) {
    const int64_t channel = index / strides[axis] % shape[axis];
    const int64_t group = index / strides[0] % shape[0] / group_size;
    const double factor = load_as<double>(weight.type.dtype, numbers, index) - zero_point_at(weight, channel);
    sums[group * shape[axis] + channel].add(factor * input.low, factor * input.high);
  }
}

std::string overflow_of_layer(const Graph& graph, const Node& node, const Product& layer) {
  const Value& input = graph[std::get<ValueId>(node.arguments[layer.input])];
  const Value& weight = graph[std::get<ValueId>(node.arguments[layer.weight])];
  const Shape& result = graph[node.outputs.front()].type.shape;
  const int64_t channels = node.op->has_parameter("groups") ? result[1] : result.back();
  const int64_t depth = element_count(weight.type.shape) / channels;

  std::vector<Extent> sums(channels);
  const auto* bias = layer.bias ? std::get_if<ValueId>(&node.arguments[*layer.bias]) : nullptr;
  if (const Value* stored = bias == nullptr ? nullptr : &graph[*bias]; stored != nullptr && stored->constant) {
    for (int64_t channel = 0; channel < channels; ++channel)
      sums[channel].add(0, load_as<double>(stored->type.dtype, stored->constant->data(), channel));
  }
  const auto largest = [&] { return std::ranges::max(sums, {}, &Extent::reach).reach(); };
  const int bits = bits_for_products(input, weight);
  const int64_t terms = depth + (bias == nullptr ? 0 : 1);

  // Nearly every layer is safe with any weights, and then they need not be read.
  const double products = static_cast<double>(depth) * extent_of(input).reach() * extent_of(weight).reach();
  std::string overflow = overflow_past(bits, products + largest(), terms);
  if (overflow.empty() || !weight.constant) return overflow;
  add_products(weight, layer.output_axis.value_or(0), extent_of(input), sums);
  return overflow_past(bits, largest(), terms);
}

/// The most elements of its input that a reduction or a pool adds up. 0 for any other operator.
int64_t most_terms_of(const Graph& graph, const Node& node) {
  const std::string& target = node.op->name;
  const Shape& input = graph[node.first_input()].type.shape;
  const Shape& result = graph[node.outputs.front()].type.shape;
  if (target == "aten.sum.dim_IntList" || target == "aten.mean.dim")
    return element_count(input) / element_count(result);
  if (target == "aten.cumsum.default") return input.empty() ? 1 : input[std::get<int64_t>(node.argument("dim"))];
  if (target == "aten.avg_pool2d.default") return element_count(std::get<Ints>(node.argument("kernel_size")));
  if (target != "aten._adaptive_avg_pool2d.default") return 0;
  // An uneven window can begin and end with a pixel that it only partly covers.
  const auto span = [&](size_t dim) { return std::min(input[dim], input[dim] / result[dim] + 2); };
  return span(input.size() - 2) * span(input.size() - 1);
}

}  // namespace

std::optional<Product> layer_of(const Node& node) {
  std::optional<Product> layer = node.op->traits.product;
  if (!layer || !layer->output_axis) return {};
  if (node.op->has_parameter("transposed") && std::get<bool>(node.argument("transposed"))) layer->output_axis = 1;
  return layer;
}

std::string overflow_of(const Graph& graph, const Node& node) {
  const ValueIds inputs = node.inputs();
  if (!node.is_quantized || inputs.empty() || element_count(graph[node.outputs.front()].type.shape) == 0) return "";
  if (const std::optional<Product> layer = layer_of(node)) return overflow_of_layer(graph, node, *layer);
  const Value& first = graph[inputs.front()];
  if (node.op->traits.product) {
    const Value& second = graph[inputs.back()];
    const int64_t depth = first.type.shape.back();
    return overflow_past(bits_for_products(first, second),
                         static_cast<double>(depth) * extent_of(first).reach() * extent_of(second).reach(), depth);
  }
  const int64_t terms = most_terms_of(graph, node);
  return terms == 0 ? "" : overflow_past(32, static_cast<double>(terms) * extent_of(first).reach(), terms);
}

}  // namespace ferrule::core
