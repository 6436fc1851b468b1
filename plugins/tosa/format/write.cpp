#include <fmt/format.h>

#include <set>

#include "format/file.hpp"

namespace ferrule::tosa {
namespace {

using flatbuffers::Offset;

class Writer {
 public:
  Writer(const Graph& graph, size_t size) : graph_(graph), builder_(size) {}

  Bytes write(const std::set<TensorId>& used) && {
    std::vector<Offset<wire::Tensor>> tensors;
    std::vector<Offset<wire::Sizes>> sizes;
    std::vector<Offset<wire::Operation>> operations;
    for (const TensorId id : used) {
      const Tensor& tensor = graph_.tensors[id];
      const auto name = builder_.CreateSharedString(tensor.name);
      const auto data = add(tensor.data);
      if (tensor.type == Type::SHAPE) {
        sizes.push_back(wire::CreateSizes(builder_, name, static_cast<uint32_t>(tensor.shape.front()), data));
      } else {
        tensors.push_back(wire::CreateTensor(builder_, name, add(tensor.shape), tensor.type, data));
      }
      if (tensor.is_constant)
        operations.push_back(add({tensor.type == Type::SHAPE ? Op::CONST_SHAPE : Op::CONST, {}, id}));
    }
    for (const Operation& operation : graph_.operations) operations.push_back(add(operation));

    const auto main = builder_.CreateSharedString("main");
    const auto all_operations = builder_.CreateVector(operations);
    const auto all_tensors = builder_.CreateVector(tensors);
    const auto inputs = names_of(graph_.inputs);
    const auto outputs = names_of(graph_.outputs);
    const auto block =
        wire::CreateBlock(builder_, main, all_operations, all_tensors, inputs, outputs, builder_.CreateVector(sizes));
    const auto region = wire::CreateRegion(builder_, main, builder_.CreateVector(&block, 1));
    const auto version = wire::CreateVersion(builder_, 1, 0, 0, false);
    wire::FinishFileBuffer(builder_, wire::CreateFile(builder_, version, builder_.CreateVector(&region, 1)));
    const auto* first = reinterpret_cast<const std::byte*>(builder_.GetBufferPointer());
    return {first, first + builder_.GetSize()};
  }

 private:
  Offset<flatbuffers::Vector<uint8_t>> add(std::span<const std::byte> data) {
    builder_.ForceVectorAlignment(data.size(), 1, 8);
    return builder_.CreateVector(reinterpret_cast<const uint8_t*>(data.data()), data.size());
  }

  Offset<flatbuffers::Vector<int32_t>> add(const Ints& list) {
    return builder_.CreateVector(std::vector<int32_t>(list.begin(), list.end()));
  }

  Offset<flatbuffers::Vector<Offset<flatbuffers::String>>> names_of(const std::vector<TensorId>& ids) {
    std::vector<Offset<flatbuffers::String>> names;
    names.reserve(ids.size());
    for (const TensorId id : ids) names.push_back(builder_.CreateSharedString(graph_.tensors[id].name));
    return builder_.CreateVector(names);
  }

  Offset<void> attributes_of(const Operation& operation) {
    const Attributes& given = operation.attributes;
    const wire::NanMode nan_mode = given.ignores_nan ? wire::NanMode::IGNORE : wire::NanMode::PROPAGATE;
    const auto axis = static_cast<int32_t>(given.axis);
    const auto list = [&](const Ints& numbers) { return numbers.empty() ? 0 : add(numbers); };
    const auto kernel = list(given.kernel);
    const auto stride = list(given.stride);
    const auto pad = list(given.pad);
    const auto bound = [&](double number) { return add(encode(graph_.tensors[operation.output].type, {&number, 1})); };
    switch (operation.op) {
      case Op::ARGMAX:
      case Op::REDUCE_MAX:
      case Op::REDUCE_MIN: return wire::CreateAxis(builder_, axis, nan_mode).Union();
      case Op::REDUCE_ALL:
      case Op::REDUCE_ANY:
      case Op::REDUCE_PRODUCT:
      case Op::REDUCE_SUM:
      case Op::CONCAT:
      case Op::REVERSE: return wire::CreateAxis(builder_, axis).Union();
      case Op::AVG_POOL2D: return wire::CreateAveragePool(builder_, kernel, stride, pad, given.accumulator).Union();
      case Op::MAX_POOL2D: return wire::CreateMaxPool(builder_, kernel, stride, pad, nan_mode).Union();
      case Op::CONV2D:
      case Op::CONV3D:
      case Op::DEPTHWISE_CONV2D:
        return wire::CreateConvolution(builder_, pad, stride, add(given.dilation), false, given.accumulator).Union();
      case Op::TRANSPOSE_CONV2D:
        return wire::CreateTransposedConvolution(builder_, pad, stride, false, given.accumulator).Union();
      case Op::CLAMP: {
        const auto low = bound(given.low);
        return wire::CreateClamp(builder_, low, bound(given.high), nan_mode).Union();
      }
      case Op::ARITHMETIC_RIGHT_SHIFT: return wire::CreateRightShift(builder_, given.rounds).Union();
      case Op::MAXIMUM:
      case Op::MINIMUM: return wire::CreateExtreme(builder_, nan_mode).Union();
      case Op::TRANSPOSE: return wire::CreateTranspose(builder_, add(given.dims)).Union();
      case Op::RESIZE:
        return wire::CreateResize(builder_, given.is_bilinear ? wire::ResizeMode::BILINEAR : wire::ResizeMode::NEAREST)
            .Union();
      case Op::RESCALE:
        return wire::CreateRescale(builder_, given.scale32,
                                   given.rounds_twice ? wire::Rounding::DOUBLE : wire::Rounding::SINGLE,
                                   given.per_channel, given.input_unsigned, given.output_unsigned)
            .Union();
      default: return wire::CreatePlain(builder_).Union();
    }
  }

  Offset<wire::Operation> add(const Operation& operation) {
    const auto attributes = attributes_of(operation);
    const auto inputs = names_of(operation.inputs);
    const auto outputs = names_of({operation.output});
    const auto location =
        !operation.debug_handle
            ? 0
            : wire::CreateLocation(builder_, builder_.CreateSharedString(
                                                 fmt::format("{}{}}}", kBeforeDebugHandle, *operation.debug_handle)));
    return wire::CreateOperation(builder_, operation.op, static_cast<wire::Attributes>(operation.op), attributes,
                                 inputs, outputs, location);
  }

  const Graph& graph_;
  flatbuffers::FlatBufferBuilder builder_;
};

}  // namespace

Bytes write_file(const Graph& graph) {
  std::set<TensorId> used(graph.inputs.begin(), graph.inputs.end());
  for (const Operation& operation : graph.operations) {
    used.insert(operation.inputs.begin(), operation.inputs.end());
    used.insert(operation.output);
  }
  size_t size = 1024;
  for (const TensorId id : used) size += graph.tensors[id].data.size() + 2 * graph.tensors[id].name.size() + 512;
  rule(size < FLATBUFFERS_MAX_BUFFER_SIZE, "the partition needs a file of ", size >> 20U,
       " MiB, and a FlatBuffer holds 2 GiB");
  return Writer(graph, size).write(used);
}

}  // namespace ferrule::tosa
