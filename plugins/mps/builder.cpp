#include "builder.hpp"

#include <memory>

namespace ferrule::mps {

using plugin::declining;

Builder::Builder(DType precision, const plugin::Partition& partition) : Builder(precision) {
  for (const Value input : partition.inputs) add_input(input);
  for (const Value output : partition.outputs) outputs_.push_back({output.id(), output.dtype()});
}

DType Builder::held_as(DType dtype) const {
  require(kMpsDTypes.contains(dtype), "it has no ", name_of(dtype));
  return dtype == DType::kFloat32 ? precision_ : dtype;
}

void Builder::begin_node(plugin::Visit& visit, const Node& node) {
  visit_ = &visit;
  debug_handle_ = node.debug_handle();
}

TensorId Builder::add_tensor(DType dtype, Ints shape) {
  Tensor& tensor = *graph_.tensors.emplace_back(std::make_unique<Tensor>());
  tensor.type = static_cast<wire::DataType>(dtype);
  tensor.shape = std::move(shape);
  declining([&] { check_tensor(tensor); });
  return static_cast<TensorId>(graph_.tensors.size() - 1);
}

TensorId Builder::add_input(Value value) {
  const DType dtype = held_as(value.dtype());
  return tensors_[value.id()] = cast(graph_.inputs.emplace_back(add_tensor(value.dtype(), value.shape())), dtype);
}

TensorId Builder::take(Value value) {
  visit_->take(value);
  if (const auto found = tensors_.find(value.id()); found != tensors_.end()) return found->second;
  if (!value.is_constant()) return add_input(value);
  const TensorId id = add_tensor(held_as(value.dtype()), value.shape());
  graph_.tensors[id]->host_id = value.id();
  return tensors_[value.id()] = id;
}

TensorId Builder::constant(DType dtype, const Ints& shape, const std::vector<double>& numbers) {
  const TensorId id = add_tensor(dtype, shape);
  std::vector<uint8_t>& data = graph_.tensors[id]->data;
  data.resize(numbers.size() * size_of(dtype));
  for (int64_t index = 0; index < std::ssize(numbers); ++index) store_as(dtype, data.data(), index, numbers[index]);
  return id;
}

void Builder::give(Value value, TensorId tensor) {
  tensors_[value.id()] = reshape(cast(tensor, held_as(value.dtype())), value.shape());
}

TensorId Builder::add(wire::KindUnion kind, const std::vector<TensorId>& inputs, Ints result) {
  return add(std::move(kind), inputs, std::move(result), dtype(inputs.front()));
}

TensorId Builder::add(wire::KindUnion kind, const std::vector<TensorId>& inputs, Ints result, DType result_dtype) {
  Operation& operation = *graph_.nodes.emplace_back(std::make_unique<Operation>());
  operation.kind = std::move(kind);
  operation.inputs = inputs;
  operation.output = add_tensor(result_dtype, std::move(result));
  operation.debug_handle = debug_handle_;
  declining([&] { check_operation(graph_, operation); });
  return operation.output;
}

TensorId Builder::reshape(TensorId input, Ints result) {
  return shape(input) == result ? input : add(kind<wire::ReshapeT>(), {input}, std::move(result));
}

TensorId Builder::cast(TensorId input, DType result) {
  return dtype(input) == result ? input : add(kind<wire::CastT>(), {input}, shape(input), result);
}

std::vector<std::byte> Builder::finish() {
  for (const auto& [value, dtype] : outputs_) graph_.outputs.push_back(cast(tensors_.at(value), dtype));
  return write_payload(graph_);
}

}  // namespace ferrule::mps
