#include "core/graph/quantization.hpp"

#include <algorithm>
#include <cmath>

#include "core/data/check.hpp"
#include "core/graph/operator.hpp"

namespace ferrule::core {
namespace {

template <class T>
std::vector<T> elements_of(const Value& value) {
  std::vector<T> elements(static_cast<size_t>(element_count(value.type.shape)));
  for (int64_t index = 0; value.constant && index < std::ssize(elements); ++index)
    elements[index] = load_as<T>(value.type.dtype, value.constant->data(), index);
  return elements;
}

bool is_sound(const Quantization& quantization, DType dtype) {
  const auto is_stored = [&](int64_t number) { return number >= lowest_of(dtype) && number <= highest_of(dtype); };
  const auto is_scale = [](double scale) { return scale > 0 && std::isnormal(static_cast<float>(scale)); };
  return is_integer(dtype) && size_of(dtype) <= 4 && std::ranges::all_of(quantization.scales, is_scale) &&
         std::ranges::all_of(quantization.zero_points, is_stored) && is_stored(quantization.minimum) &&
         is_stored(quantization.maximum) && quantization.minimum <= quantization.maximum;
}

}  // namespace

std::optional<Quantization> quantization_of(const Graph& graph, const Node& node) {
  const auto integer = [&](std::string_view name) { return std::get<int64_t>(node.argument(name)); };
  const ValueIds inputs = node.inputs();
  const TensorType& real = graph[is_quantize(node) ? inputs.front() : node.outputs.front()].type;
  const TensorType& stored = graph[is_quantize(node) ? node.outputs.front() : inputs.front()].type;
  Quantization quantization{
      .scales = {}, .zero_points = {}, .minimum = integer("quant_min"), .maximum = integer("quant_max")};
  if (node.op->has_parameter("axis")) {
    if (!std::all_of(inputs.begin() + 1, inputs.end(), [&](ValueId id) { return graph[id].constant.has_value(); }))
      return {};
    quantization.axis = static_cast<int32_t>(integer("axis"));
    quantization.scales = elements_of<double>(graph[inputs[1]]);
    quantization.zero_points =
        inputs.size() > 2 ? elements_of<int64_t>(graph[inputs[2]]) : Ints(quantization.scales.size());
  } else {
    quantization.scales = {std::get<double>(node.argument("scale"))};
    quantization.zero_points = {integer("zero_point")};
  }
  if (real.dtype != DType::kFloat32 || !is_sound(quantization, stored.dtype)) return {};
  return quantization;
}

void label_quantized_values(Graph& graph) {
  const auto pass_on = [&](ValueId from, ValueId to) {
    const std::optional<Quantization>& known = graph[from].quantization;
    if (known && known->axis < 0 && !graph[to].quantization) graph[to].quantization = known;
  };
  for (const Node& node : graph.nodes) {
    if (is_quantize(node)) graph[node.outputs.front()].quantization = quantization_of(graph, node);
    if (node.op->only_picks_elements()) pass_on(node.first_input(), node.outputs.front());
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->op->only_picks_elements()) pass_on(node->outputs.front(), node->first_input());
    if (!is_dequantize(*node)) continue;
    Value& stored = graph[node->first_input()];
    if (!stored.quantization) stored.quantization = quantization_of(graph, *node);
  }
}

void check_quantization(const Quantization& quantization, const TensorType& type) {
  check(quantization.axis >= -1 && quantization.axis < std::ssize(type.shape),
        "is quantized along a dim that it lacks");
  const int64_t count = quantization.axis < 0 ? 1 : type.shape[quantization.axis];
  check(std::ssize(quantization.scales) == count && std::ssize(quantization.zero_points) == count,
        "needs {} scales and zero points", count);
  check(is_sound(quantization, type.dtype), "has a scale, zero point or range that does not fit {}", type.dtype);
}

}  // namespace ferrule::core
