#include <algorithm>
#include <cstring>

#include "ferrule/plugin/status.hpp"
#include "format/payload.hpp"

namespace ferrule::xnnpack {
namespace {

void check_payload(bool holds, const char* broken) {
  if (!holds) throw Error(std::string("the XNNPACK payload is damaged: ") + broken);
}

template <class Pointer>
const auto& present(Pointer pointer) {
  check_payload(pointer != nullptr, "a field is missing");
  return *pointer;
}

Ints ints_of(const flatbuffers::Vector<uint32_t>* list) { return {present(list).begin(), list->end()}; }

Type stored_type_of(const wire::Tensor& tensor, const wire::QuantizedTensor* quantized) {
  using enum wire::Datatype;
  const wire::Datatype datatype = tensor.datatype();
  if (datatype == FP32) return {};
  const DType dtype = datatype == QINT8 || datatype == QCINT8 ? DType::kInt8 : DType::kInt32;
  if (datatype == QINT8 || datatype == QINT32) {
    const auto& scaling = present(present(quantized).scaling_as_PerTensor());
    return {dtype, {scaling.scale()}, scaling.zero_point()};
  }
  check_payload(datatype == QCINT8 || datatype == QCINT32, "a datatype is unknown");
  const auto& scaling = present(present(quantized).scaling_as_PerChannel());
  return {dtype, {present(scaling.scales()).begin(), scaling.scales()->end()}, 0, static_cast<size_t>(scaling.dim())};
}

template <class Table>
Window window_of(const Table& table) {
  return {{table.height(), table.width()},
          {table.stride_height(), table.stride_width()},
          {table.dilation_height(), table.dilation_width()},
          {table.top(), table.left()},
          {table.bottom(), table.right()}};
}

template <class Table>
std::vector<TensorId> layer_inputs(const Table& table) {
  if (table.bias() == kNoTensor) return {table.input(), table.filter()};
  return {table.input(), table.filter(), table.bias()};
}

/// Only the flags that the visitors write are read.
Operation operation_of(const wire::Node& node) {
  const Kind kind = node.kind_type();
  const auto read = [&]<class Table>(Operation (*fields)(const Table&), uint32_t flags = 0) {
    const Table& table = present(static_cast<const Table*>(node.kind()));
    Operation operation = fields(table);
    operation.kind = kind;
    operation.output = table.output();
    operation.flags = table.flags() & flags;
    return operation;
  };
  switch (layout_of(kind)) {
    case Layout::kUnary:
      return read(+[](const wire::Unary& table) -> Operation { return {.inputs = {table.input()}}; }, kKeepDims);
    case Layout::kUnaryWithNumber:
      return read(+[](const wire::UnaryWithNumber& table) -> Operation {
        return {.inputs = {table.input()}, .number = table.number()};
      });
    case Layout::kBinary:
      return read(+[](const wire::Binary& table) -> Operation { return {.inputs = {table.left(), table.right()}}; });
    case Layout::kFullyConnected:
      return read(
          +[](const wire::FullyConnected& table) -> Operation { return {.inputs = layer_inputs(table)}; },
          kTransposeWeights);
    case Layout::kRearrange:
      return read(+[](const wire::Rearrange& table) -> Operation {
        return {.inputs = {table.input()}, .first = ints_of(table.list())};
      });
    case Layout::kResize:
      return read(
          +[](const wire::Resize& table) -> Operation {
            return {.inputs = {table.input()}, .first = {table.height(), table.width()}};
          },
          kAlignCorners);
    case Layout::kPad:
      return read(+[](const wire::Pad& table) -> Operation {
        return {.inputs = {table.input()},
                .first = ints_of(table.before()),
                .second = ints_of(table.after()),
                .number = table.number()};
      });
    case Layout::kSlice:
      return read(+[](const wire::Slice& table) -> Operation {
        return {.inputs = {table.input()}, .first = ints_of(table.starts()), .second = ints_of(table.sizes())};
      });
    case Layout::kJoin: {
      Operation join = read(+[](const wire::Join& table) -> Operation {
        return {.inputs = {table.first(), table.second(), table.third(), table.fourth()}, .first = {table.axis()}};
      });
      join.inputs.resize(2 + static_cast<size_t>(kind) - static_cast<size_t>(Kind::Join2));
      return join;
    }
    case Layout::kPooling:
      return read(+[](const wire::Pooling& table) -> Operation {
        return {.inputs = {table.input()}, .window = window_of(table)};
      });
    case Layout::kConvolution:
      return read(+[](const wire::Convolution& table) {
        Operation layer{.inputs = layer_inputs(table), .window = window_of(table), .groups = table.groups()};
        layer.window.extra = {table.extra_height(), table.extra_width()};
        return layer;
      });
    case Layout::kUnused: break;
  }
  throw plugin::Incompatible("the payload has a kind of node that this version does not run");
}

Tensor tensor_of(const wire::Value& value, const wire::Graph& stored, std::span<const std::byte> constants, size_t id) {
  const wire::QuantizedTensor* quantized = value.tensor_as_QuantizedTensor();
  const wire::Tensor& plain = present(quantized != nullptr ? quantized->tensor() : value.tensor_as_Tensor());
  Tensor tensor{stored_type_of(plain, quantized), ints_of(plain.shape())};
  check_tensor(tensor);
  check_payload(plain.id() == id && plain.constant() < present(stored.constants()).size(), "an id is out of place");
  if (plain.constant() == 0) return tensor;
  const wire::Constant& constant = *stored.constants()->Get(plain.constant());
  tensor.key = flatbuffers::GetString(constant.key());
  if (!tensor.key.empty()) return tensor;
  check_payload(constant.size() == tensor.byte_count() && constant.offset() % 16 == 0 &&
                    constant.offset() <= constants.size() && constant.size() <= constants.size() - constant.offset(),
                "a constant lies outside it");
  tensor.data = constants.subspan(constant.offset(), constant.size());
  return tensor;
}

void check_dataflow(const Graph& graph) {
  std::vector<bool> is_defined;
  is_defined.reserve(graph.tensors.size());
  for (const Tensor& tensor : graph.tensors) is_defined.push_back(tensor.is_constant());
  const auto define = [&](TensorId id) {
    check_payload(id < is_defined.size() && !is_defined[id], "a value is defined twice");
    is_defined[id] = true;
  };
  std::ranges::for_each(graph.inputs, define);
  std::vector<bool> is_unclaimed_result(graph.tensors.size());
  for (const Operation& operation : graph.operations) {
    for (const TensorId id : operation.inputs)
      check_payload(id < is_defined.size() && is_defined[id], "a value is read before it is defined");
    define(operation.output);
    is_unclaimed_result[operation.output] = true;
    const Tensor& result = graph.tensors[operation.output];
    check_payload(result.shape == result_shape(graph, operation), "a result has the wrong shape");
    check_payload(operation.kind == Kind::Convert || result.type.dtype == graph.tensors[operation.inputs[0]].type.dtype,
                  "a result has the wrong datatype");
  }
  for (const TensorId id : graph.outputs) {
    check_payload(id < is_defined.size() && is_unclaimed_result[id], "no node computes an output");
    is_unclaimed_result[id] = false;
  }
}

}  // namespace

Graph read_payload(std::span<const std::byte> bytes) {
  Header header;
  check_payload(bytes.size() >= sizeof(header), "it is cut short");
  std::memcpy(&header, bytes.data(), sizeof(header));
  check_payload(header.magic == Header().magic && (header.graph_offset | header.constants_offset) % 16 == 0,
                "its header is wrong");
  check_payload(uint64_t{header.graph_offset} + header.graph_size <= header.constants_offset &&
                    header.constants_offset <= bytes.size() &&
                    header.constants_size <= bytes.size() - header.constants_offset &&
                    header.graph_size < FLATBUFFERS_MAX_BUFFER_SIZE,
                "it is cut short");
  const auto* start = reinterpret_cast<const uint8_t*>(bytes.data()) + header.graph_offset;
  flatbuffers::Verifier verifier(start, header.graph_size);
  check_payload(wire::VerifyGraphBuffer(verifier), "its FlatBuffer does not verify");
  const wire::Graph& stored = *wire::GetGraph(start);

  Graph graph{{},
              {},
              {present(stored.inputs()).begin(), stored.inputs()->end()},
              {present(stored.outputs()).begin(), stored.outputs()->end()}};
  for (const wire::Value* value : present(stored.values()))
    graph.tensors.push_back(
        tensor_of(*value, stored, bytes.subspan(header.constants_offset, header.constants_size), graph.tensors.size()));
  for (const wire::Node* node : present(stored.nodes())) {
    Operation& operation = graph.operations.emplace_back(operation_of(*node));
    operation.debug_handle = node->debug_handle();
    if (node->range() == nullptr) continue;
    operation.low = node->range()->low();
    operation.high = node->range()->high();
  }
  check_dataflow(graph);
  return graph;
}

}  // namespace ferrule::xnnpack
