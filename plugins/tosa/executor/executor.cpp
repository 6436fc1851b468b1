#include "executor/executor.hpp"

#include <map>
#include <utility>

#include "executor/invocation.hpp"

namespace ferrule::tosa {
namespace {

Operand run_pad(const Invocation& call) {
  const Ints padding = call.integers(1);
  Ints start;
  for (size_t dim = 0; dim < padding.size() / 2; ++dim) start.push_back(padding[2 * dim]);
  return pad(call.list, call.inputs[0], reshaped(call.list, call.inputs[2], {}), start, call.result().shape,
             contiguous_order(start.size()));
}

Operand run_slice(const Invocation& call) {
  Operand slice = call.inputs[0];
  for (int64_t dim = 0; const int64_t start : call.integers(1)) {
    slice.view = slice.view.sliced(dim, start, call.result().shape[dim]);
    ++dim;
  }
  return slice;
}

Operand run_tile(const Invocation& call) {
  Operand tiled = call.inputs[0];
  for (int64_t dim = 0; const int64_t count : call.integers(1)) {
    Ints shape = tiled.shape();
    shape[dim] *= count;
    tiled.view = tiled.view.unsqueezed(dim);
    tiled.view.shape[dim] = count;
    tiled.view.strides[dim++] = 0;
    tiled = reshaped(call.list, tiled, shape);
  }
  return tiled;
}

Operand run(const Invocation& call) {
  const std::vector<Operand>& inputs = call.inputs;
  switch (call.op()) {
    case Op::CONV2D:
    case Op::CONV3D:
    case Op::DEPTHWISE_CONV2D:
    case Op::TRANSPOSE_CONV2D: return run_convolution(call);
    case Op::MATMUL: return run_matrix_product(call);
    case Op::AVG_POOL2D:
    case Op::MAX_POOL2D: return run_pool(call);
    case Op::ARGMAX:
    case Op::REDUCE_ALL:
    case Op::REDUCE_ANY:
    case Op::REDUCE_MAX:
    case Op::REDUCE_MIN:
    case Op::REDUCE_PRODUCT:
    case Op::REDUCE_SUM: return run_reduction(call);
    case Op::RESIZE: return run_resize(call);
    case Op::RESCALE: return run_rescale(call);
    case Op::IDENTITY: return inputs[0];
    case Op::RESHAPE: return reshaped(call.list, inputs[0], call.result().shape);
    case Op::TRANSPOSE: return permuted(inputs[0], call.attributes().dims);
    case Op::REVERSE: return reversed(inputs[0], call.attributes().axis);
    case Op::CONCAT: return concatenate(call.list, inputs, call.attributes().axis);
    case Op::PAD: return run_pad(call);
    case Op::SLICE: return run_slice(call);
    case Op::TILE: return run_tile(call);
    case Op::GATHER: return gather(call.list, inputs[0], inputs[1]);
    case Op::SCATTER: return scatter(call.list, inputs[0], inputs[1], inputs[2]);
    default: return run_elementwise(call);
  }
}

Operand constant_of(steps::StepList& list, const Tensor& tensor) {
  const DType dtype = dtype_of(tensor.type);
  // The others are packed, or may not be aligned.
  const bool lies_as_needed = tensor.type != Type::INT4 && dtype != DType::kInt64;
  if (lies_as_needed) return list.constant(tensor.data.data(), dtype, tensor.shape);
  return list.constant(decode(tensor.type, tensor.data, element_count(tensor.shape)), dtype, tensor.shape);
}

}  // namespace

plugin::Executable make_executable(plugin::Host host, const Graph& graph) {
  steps::StepList list(host);
  std::map<TensorId, Operand> operands;
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const Tensor& input = graph.tensors[graph.inputs[index]];
    operands[graph.inputs[index]] = list.input(index, dtype_of(input.type), input.shape);
  }
  const auto operand_of = [&](TensorId id) {
    return graph.tensors[id].is_constant ? constant_of(list, graph.tensors[id]) : operands.at(id);
  };
  for (const Operation& operation : graph.operations) {
    Invocation call{list, graph, operation, {}};
    for (const TensorId input : operation.inputs) call.inputs.push_back(operand_of(input));
    host.check_memory(byte_count(call.result().type, element_count(call.result().shape)));
    list.set_label({graph.describe(operation), operation.debug_handle});
    operands[operation.output] = in_c_order(list, converted(list, run(call), dtype_of(call.result().type)));
  }
  for (const TensorId output : graph.outputs) list.give(operand_of(output));
  return std::move(list).finish();
}

}  // namespace ferrule::tosa
