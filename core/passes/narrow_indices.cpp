#include "core/passes/narrow_indices.hpp"

#include <cstdint>

namespace ferrule::core {

bool call_with_narrow_indices(Builder& builder, const Node& node) {
  const Operator& op = *node.op;
  const bool takes = op.name == "aten.index_select.default" || op.name == "aten.embedding.default";
  const bool gives = op.name == "aten.argmax.default" || op.name == "aten.argmin.default";
  if (!takes && !gives) return false;
  const Traced indices = builder[takes ? node.inputs().back() : node.outputs.front()];
  if (indices.dtype() != DType::kInt64 || element_count(builder[node.inputs().front()].shape()) >= INT32_MAX)
    return false;

  std::vector<Argument> arguments = node.arguments;
  if (takes) {
    arguments[op.position_of(op.has_parameter("index") ? "index" : "indices")] =
        indices.call("aten.clamp.default", {INT32_MIN, INT32_MAX}).to(DType::kInt32);
    builder.call(op, arguments);
  } else {
    arguments[op.position_of("index_dtype")] = DType::kInt32;
    builder.call(op.name, arguments).to(DType::kInt64);
  }
  return true;
}

}  // namespace ferrule::core
