#include <algorithm>
#include <cstring>

#include "format/payload.hpp"

namespace ferrule::xnnpack {
namespace {

using flatbuffers::Offset;

constexpr size_t padded(size_t size) { return (size + 15) / 16 * 16; }

class Writer {
 public:
  explicit Writer(const Graph& graph) : graph_(graph), constants_{wire::CreateConstant(builder_)} {}

  std::vector<std::byte> write() && {
    std::vector<Offset<wire::Value>> values;
    values.reserve(graph_.tensors.size());
    for (TensorId id = 0; id < graph_.tensors.size(); ++id) values.push_back(add_value(id));
    std::vector<Offset<wire::Node>> nodes;
    for (const Operation& operation : graph_.operations) {
      const bool has_range =
          operation.low != -kInfinity || operation.high != kInfinity || operation.kind == Kind::Clamp;
      const Offset<void> fields = add_fields(operation);
      nodes.push_back(wire::CreateNode(builder_, operation.kind, fields, operation.debug_handle,
                                       has_range ? wire::CreateRange(builder_, operation.low, operation.high) : 0));
    }
    const auto external_count = static_cast<uint32_t>(graph_.inputs.size() + graph_.outputs.size());
    wire::FinishGraphBuffer(builder_, wire::CreateGraphDirect(builder_, "0", &nodes, &values, external_count,
                                                              &graph_.inputs, &graph_.outputs, &constants_));

    Header header{
        .graph_offset = padded(sizeof(Header)), .graph_size = builder_.GetSize(), .constants_size = data_.size()};
    header.constants_offset = static_cast<uint32_t>(padded(header.graph_offset + header.graph_size));
    std::vector<std::byte> bytes(header.constants_offset);
    std::memcpy(bytes.data(), &header, sizeof(header));
    std::memcpy(&bytes[header.graph_offset], builder_.GetBufferPointer(), header.graph_size);
    bytes.insert(bytes.end(), data_.begin(), data_.end());
    return bytes;
  }

 private:
  Offset<flatbuffers::Vector<uint32_t>> add(const Ints& list) {
    return builder_.CreateVector(std::vector<uint32_t>(list.begin(), list.end()));
  }

  uint32_t add_constant(const Tensor& tensor) {
    if (!tensor.is_constant()) return 0;
    if (tensor.key.empty()) {
      // Even an empty key would count as one.
      constants_.push_back(wire::CreateConstant(builder_, data_.size(), tensor.data.size()));
      data_.insert(data_.end(), tensor.data.begin(), tensor.data.end());
      data_.resize(padded(data_.size()));
    } else {
      constants_.push_back(wire::CreateConstantDirect(builder_, UINT64_MAX, tensor.byte_count(), tensor.key.c_str()));
    }
    return static_cast<uint32_t>(constants_.size() - 1);
  }

  Offset<wire::Value> add_value(TensorId id) {
    using enum wire::Datatype;
    const Tensor& tensor = graph_.tensors[id];
    const Type& type = tensor.type;
    uint32_t external_id = kNoTensor;
    uint32_t flags = 0;
    if (const auto input = std::ranges::find(graph_.inputs, id); input != graph_.inputs.end()) {
      external_id = static_cast<uint32_t>(input - graph_.inputs.begin());
      flags = 1;
    } else if (const auto output = std::ranges::find(graph_.outputs, id); output != graph_.outputs.end()) {
      external_id = static_cast<uint32_t>(output - graph_.outputs.begin() + std::ssize(graph_.inputs));
      flags = 2;
    }
    wire::Datatype datatype = FP32;
    if (type.dtype == DType::kInt8) datatype = type.dim ? QCINT8 : QINT8;
    if (type.dtype == DType::kInt32) datatype = type.dim ? QCINT32 : QINT32;
    const uint32_t constant = add_constant(tensor);
    const auto plain = wire::CreateTensor(builder_, datatype, static_cast<uint32_t>(tensor.shape.size()),
                                          add(tensor.shape), constant, external_id, flags, id);
    if (datatype == FP32) return wire::CreateValue(builder_, wire::AnyTensor::Tensor, plain.Union());
    const Offset<void> scaling =
        type.dim ? wire::CreatePerChannelDirect(builder_, &type.scales, static_cast<int32_t>(*type.dim)).Union()
                 : wire::CreatePerTensor(builder_, type.scales.front(), type.zero_point).Union();
    const auto quantized = wire::CreateQuantizedTensor(
        builder_, plain, type.dim ? wire::Scaling::PerChannel : wire::Scaling::PerTensor, scaling);
    return wire::CreateValue(builder_, wire::AnyTensor::QuantizedTensor, quantized.Union());
  }

  Offset<void> add_fields(const Operation& operation) {
    const auto input = [&](size_t index) {
      return index < operation.inputs.size() ? operation.inputs[index] : kNoTensor;
    };
    const auto& [size, stride, dilation, before, after, extra] = operation.window;
    const TensorId output = operation.output;
    const uint32_t flags = operation.flags;
    const auto rank = static_cast<uint32_t>(operation.first.size());
    switch (layout_of(operation.kind)) {
      case Layout::kUnary: return wire::CreateUnary(builder_, input(0), output, flags).Union();
      case Layout::kUnaryWithNumber:
        return wire::CreateUnaryWithNumber(builder_, operation.number, input(0), output, flags).Union();
      case Layout::kBinary: return wire::CreateBinary(builder_, input(0), input(1), output, flags).Union();
      case Layout::kFullyConnected:
        return wire::CreateFullyConnected(builder_, input(0), input(1), input(2), output, flags).Union();
      case Layout::kRearrange:
        return wire::CreateRearrange(builder_, rank, add(operation.first), input(0), output, flags).Union();
      case Layout::kResize:
        return wire::CreateResize(builder_, operation.first[0], operation.first[1], input(0), output, flags).Union();
      case Layout::kJoin:
        return wire::CreateJoin(builder_, operation.first[0], input(0), input(1), input(2), input(3), output, flags)
            .Union();
      case Layout::kPad:
      case Layout::kSlice: {
        const auto first = add(operation.first);
        const auto second = add(operation.second);
        return operation.kind == Kind::Pad
                   ? wire::CreatePad(builder_, first, second, operation.number, input(0), output, flags).Union()
                   : wire::CreateSlice(builder_, rank, first, second, input(0), output, flags).Union();
      }
      case Layout::kPooling:
        return wire::CreatePooling(builder_, before[0], after[1], after[0], before[1], size[0], size[1], stride[0],
                                   stride[1], dilation[0], dilation[1], input(0), output, flags)
            .Union();
      case Layout::kConvolution:
        return wire::CreateConvolution(builder_, before[0], after[1], after[0], before[1], size[0], size[1], stride[0],
                                       stride[1], dilation[0], dilation[1],
                                       graph_.tensors[input(0)].shape[3] / operation.groups,
                                       graph_.tensors[output].shape[3] / operation.groups, operation.groups, extra[0],
                                       extra[1], input(0), input(1), input(2), output, flags)
            .Union();
      case Layout::kUnused: break;
    }
    throw Error("a node has no layout");
  }

  const Graph& graph_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Offset<wire::Constant>> constants_;
  std::vector<std::byte> data_;
};

}  // namespace

std::vector<std::byte> write_payload(const Graph& graph) { return Writer(graph).write(); }

}  // namespace ferrule::xnnpack
