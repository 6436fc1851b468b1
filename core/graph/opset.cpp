#include "core/graph/opset.hpp"

#include <algorithm>

#include "core/graph/operator.hpp"

namespace ferrule::core {
namespace {

/// It has no default, so the compiler asks for the set of each new dtype.
uint32_t opset_of_dtype(DType dtype) {
  switch (dtype) {
    case DType::kBool:
    case DType::kUInt8:
    case DType::kInt8:
    case DType::kInt16:
    case DType::kInt32:
    case DType::kInt64:
    case DType::kFloat16:
    case DType::kBFloat16:
    case DType::kFloat32:
    case DType::kFloat64: return 1;
  }
  return UINT32_MAX;
}

/// Set 1 has one scale for a tensor, or one for each place along an axis. A scheme with more fields stops this binding
/// from compiling, and so gets its set here.
uint32_t opset_of_scheme(const Quantization& quantization) {
  [[maybe_unused]] const auto& [axis, scales, zero_points, minimum, maximum] = quantization;
  return 1;
}

}  // namespace

uint32_t opset_of(const Graph& graph, const Node& node) {
  uint32_t opset = node.op->traits.opset;
  const auto include = [&](ValueId id) {
    const Value& value = graph[id];
    opset = std::max(opset, opset_of_dtype(value.type.dtype));
    if (value.quantization) opset = std::max(opset, opset_of_scheme(*value.quantization));
  };
  for_each_input(node, include);
  std::ranges::for_each(node.outputs, include);
  return opset;
}

}  // namespace ferrule::core
