#include "core/graph/work.hpp"

#include <algorithm>
#include <array>

#include "core/graph/operator.hpp"
#include "core/graph/quantization.hpp"

namespace ferrule::core {

double operations_of(const Graph& graph, const Node& node) {
  const auto shape_of = [&](std::string_view name) -> const Shape& {
    return graph[std::get<ValueId>(node.argument(name))].type.shape;
  };
  const auto count = [](const Shape& shape) { return static_cast<double>(element_count(shape)); };
  const Shape& result = graph[node.outputs.front()].type.shape;
  const std::string& target = node.op->name;
  constexpr std::array kJoining{"aten.cat.default", "aten.constant_pad_nd.default", "aten.slice_scatter.default",
                                "aten.index_copy.default"};
  if (only_picks_elements(node) || std::ranges::count(kJoining, target) > 0) return 0;
  if (target == "aten.convolution.default") {
    const Shape& pixels = std::get<bool>(node.argument("transposed")) ? shape_of("input") : result;
    return 2 * count(pixels) * count(shape_of("weight")) / static_cast<double>(std::max<int64_t>(pixels[1], 1));
  }
  for (const auto& [product, left] :
       {std::pair("aten.linear.default", "input"), std::pair("aten.addmm.default", "mat1"),
        std::pair("aten.mm.default", "self"), std::pair("aten.bmm.default", "self")}) {
    if (target == product) return 2 * count(result) * static_cast<double>(shape_of(left).back());
  }
  if (target == "aten.scaled_dot_product_attention.default" || target == "ferrule.attention.default") {
    const Shape& key = shape_of("key");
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
