#include "core/graph/work.hpp"

#include <algorithm>

#include "core/graph/operator.hpp"

namespace ferrule::core {

double operations_of(const Graph& graph, const Node& node) {
  const auto shape_of = [&](const Argument& tensor) -> const Shape& {
    return graph[std::get<ValueId>(tensor)].type.shape;
  };
  const auto count = [](const Shape& shape) { return static_cast<double>(element_count(shape)); };
  const Shape& result = graph[node.outputs.front()].type.shape;
  const Traits& traits = node.op->traits;
  if (traits.movement != Movement::kNone) return 0;
  if (traits.product) {
    const Shape& input = shape_of(node.arguments[traits.product->input]);
    if (!node.op->has_parameter("transposed")) return 2 * count(result) * static_cast<double>(input.back());
    const Shape& pixels = std::get<bool>(node.argument("transposed")) ? input : result;
    return 2 * count(pixels) * count(shape_of(node.arguments[traits.product->weight])) /
           static_cast<double>(std::max<int64_t>(pixels[1], 1));
  }
  if (traits.is_attention) {
    const Shape& key = shape_of(node.argument("key"));
    return 2 * count(result) / static_cast<double>(result.back()) * static_cast<double>(key.end()[-2]) *
           static_cast<double>(key.back() + result.back());
  }
  double largest = count(result);
  for_each_input(node, [&](ValueId input) { largest = std::max(largest, count(graph[input].type.shape)); });
  return largest;
}

double nominal_cycles_of(const Graph& graph, const Node& node) {
  constexpr double kOperationsInACycle = 32;
  constexpr double kBytesInACycle = 16;
  return operations_of(graph, node) / kOperationsInACycle +
         static_cast<double>(graph[node.outputs.front()].type.byte_count()) / kBytesInACycle;
}

}  // namespace ferrule::core
