#include "core/generic/join_quantizers.hpp"

#include <algorithm>
#include <cfloat>
#include <span>

#include "core/operators/table.hpp"

namespace ferrule::core {
namespace {

std::vector<int> count_readers(const GenericGraph& graph) {
  std::vector<int> readers(graph.tensors.size());
  const auto count = [&](ValueId tensor) {
    if (tensor != kNoValue) ++readers[index_of(tensor)];
  };
  for (const GenericNode& node : graph.nodes) for_each_input(node, count);
  std::ranges::for_each(graph.outputs, count);
  for (const GenericInput& input : graph.inputs) count(input.update);
  for (const GenericWeight& weight : graph.weights) count(weight.update);
  for (const Check& entry : graph.checks) count(entry.condition);
  return readers;
}

const Argument& argument_of(const GenericNode& node, std::string_view name) {
  return node.arguments[node.op->position_of(name)];
}

bool is_plain_call(const GenericNode& node, std::string_view target, size_t outputs) {
  return node.op != nullptr && node.op->name == target && node.problem.empty() && node.sized_arguments.empty() &&
         !node.is_autocast && node.outputs.size() == outputs && std::ranges::count(node.outputs, kNoValue) == 0;
}

bool is_absent_or(const Argument& argument, DType dtype) {
  return argument == Argument() || argument == Argument(dtype);
}

/// Whether the blocks are the rows of a float32 tensor.
bool are_rows(const GenericGraph& graph, const Argument& input, const Argument& block_size) {
  const auto* id = std::get_if<ValueId>(&input);
  const auto* sizes = std::get_if<Ints>(&block_size);
  if (id == nullptr || sizes == nullptr || sizes->empty()) return false;
  const GenericTensor& tensor = graph[*id];
  return tensor.has_type && tensor.problem.empty() && tensor.dtype == DType::kFloat32 && !tensor.is_complex &&
         tensor.shape.size() == sizes->size() && graph[tensor.shape.back()].is_fixed() && sizes->back() > 1 &&
         graph[tensor.shape.back()].at({}) == static_cast<double>(sizes->back()) &&
         std::ranges::count(*sizes, 1) == std::ssize(*sizes) - 1;
}

std::optional<GenericNode> joined_node(const GenericGraph& graph, std::span<const GenericNode, 3> calls,
                                       const std::vector<int>& readers) {
  const GenericNode& choose = calls[0];
  const GenericNode& quantize = calls[1];
  const GenericNode& dequantize = calls[2];
  if (!is_plain_call(choose, "torchao.choose_qparams_affine.default", 2) ||
      !is_plain_call(quantize, "torchao.quantize_affine.default", 1) ||
      !is_plain_call(dequantize, "torchao.dequantize_affine.default", 1))
    return {};
  for (const GenericNode* later : {&quantize, &dequantize}) {
    for (const char* name : {"block_size", "quant_min", "quant_max"}) {
      if (argument_of(*later, name) != argument_of(choose, name)) return {};
    }
    if (argument_of(*later, "scale") != Argument(choose.outputs[0]) ||
        argument_of(*later, "zero_point") != Argument(choose.outputs[1]))
      return {};
  }
  const Argument& input = choose.arguments[0];
  const auto* least = std::get_if<int64_t>(&argument_of(choose, "quant_min"));
  const auto* most = std::get_if<int64_t>(&argument_of(choose, "quant_max"));
  const auto* given = std::get_if<double>(&argument_of(choose, "eps"));
  const double epsilon = given != nullptr ? *given : double{FLT_MIN};
  const Argument& zero_dtype = argument_of(choose, "zero_point_dtype");
  if (least == nullptr || most == nullptr || *least < INT8_MIN || *least >= *most || *most > INT8_MAX ||
      !(epsilon >= FLT_MIN && epsilon <= 1) || !are_rows(graph, input, argument_of(choose, "block_size")) ||
      argument_of(choose, "mapping_type") != Argument(std::string("ASYMMETRIC")) ||
      !is_absent_or(argument_of(choose, "scale_dtype"), DType::kFloat32) ||
      !(is_absent_or(zero_dtype, DType::kInt8) || is_absent_or(zero_dtype, DType::kInt32)) ||
      argument_of(quantize, "output_dtype") != Argument(DType::kInt8) ||
      !is_absent_or(argument_of(dequantize, "output_dtype"), DType::kFloat32) || quantize.arguments[0] != input ||
      dequantize.arguments[0] != Argument(quantize.outputs[0]) || readers[index_of(choose.outputs[0])] != 2 ||
      readers[index_of(choose.outputs[1])] != 2 || readers[index_of(quantize.outputs[0])] != 1)
    return {};
  GenericNode node = dequantize;
  node.op = find_operator(kRoundRows);
  node.arguments = {input, *least, *most, epsilon};
  return node;
}

}  // namespace

void join_quantizers(GenericGraph& graph) {
  const std::vector<int> readers = count_readers(graph);
  std::vector<GenericNode> nodes;
  nodes.reserve(graph.nodes.size());
  for (std::span rest(graph.nodes); !rest.empty();) {
    std::optional<GenericNode> node = rest.size() >= 3 ? joined_node(graph, rest.first<3>(), readers) : std::nullopt;
    nodes.push_back(node ? std::move(*node) : std::move(rest.front()));
    rest = rest.subspan(node ? 3 : 1);
  }
  graph.nodes = std::move(nodes);
}

}  // namespace ferrule::core
