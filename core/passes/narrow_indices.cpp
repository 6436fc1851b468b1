#include "core/passes/narrow_indices.hpp"

#include <cstdint>

namespace ferrule::core {

bool call_with_narrow_indices(Builder& builder, const Node& node) {
  const Operator& op = *node.op;
  const std::optional<size_t> taken = op.traits.indices;
  if (!taken && !op.traits.gives_indices) return false;
  const Traced indices = builder[taken ? std::get<ValueId>(node.arguments[*taken]) : node.outputs.front()];
  if (indices.dtype() != DType::kInt64 || element_count(builder[node.first_input()].shape()) >= INT32_MAX) return false;

  std::vector<Argument> arguments = node.arguments;
  if (taken) {
    arguments[*taken] = indices.call("aten.clamp.default", {INT32_MIN, INT32_MAX}).to(DType::kInt32);
    builder.call(op, arguments);
  } else {
    arguments[op.position_of("index_dtype")] = DType::kInt32;
    builder.call(op.name, arguments).to(DType::kInt64);
  }
  return true;
}

}  // namespace ferrule::core
