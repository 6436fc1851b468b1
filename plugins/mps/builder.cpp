#include "builder.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <memory>

namespace ferrule::mps {
namespace {

using plugin::declining;

/// Whether float16 keeps the digits of the largest finite number here.
bool fits_half(std::span<const float> numbers) {
  float largest = 0;
  for (const float number : numbers) {
    if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
  }
  return largest == 0 || (largest >= kSmallestNormalHalf && largest <= kLargestHalf);
}

}  // namespace

DType Builder::held_as(DType dtype) const {
  require(kMpsDTypes.contains(dtype), "it has no ", name_of(dtype));
  return dtype == DType::kFloat32 ? node_precision_ : dtype;
}

bool Builder::can_run_in_half(const Node& node, Width width) {
  const bool is_square = node.target() == "aten.mul.Tensor" && node.value("self") == node.value("other");
  if (width == Width::kFull || is_square) return false;
  std::vector<Value> operands;
  for (const FerruleArgument* argument : node.arguments()) {
    if (argument->kind == FERRULE_ARGUMENT_TENSOR) operands.emplace_back(argument->value);
    if (argument->kind == FERRULE_ARGUMENT_TENSORS)
      std::ranges::copy(node.values(argument->name), std::back_inserter(operands));
    if (argument->kind == FERRULE_ARGUMENT_FLOAT && !fits_half(std::array{convert<float>(argument->real)}))
      return false;
  }
  const auto can_be_half = [&](Value operand) {
    if (operand.dtype() != DType::kFloat32) return true;
    if (operand.is_constant())
      return fits_half({operand.constant<float>(), static_cast<size_t>(operand.element_count())});
    return width == Width::kHalf || find(operand.id())->contains(DType::kFloat16);
  };
  const auto was_computed_in_half = [&](Value operand) { return computed_in_half_.contains(operand.id()); };
  return (width == Width::kHalf || std::ranges::any_of(operands, was_computed_in_half)) &&
         std::ranges::all_of(operands, can_be_half);
}

void Builder::choose_precision(const Node& node, Width width) {
  const bool is_half = precision_ == DType::kFloat16 && !is_trial() && can_run_in_half(node, width);
  node_precision_ = is_half ? DType::kFloat16 : DType::kFloat32;
}

TensorId Builder::add_tensor(DType dtype, Ints shape) {
  Tensor& tensor = *graph_.tensors.emplace_back(std::make_unique<Tensor>());
  tensor.type = static_cast<wire::DataType>(dtype);
  tensor.shape = std::move(shape);
  declining([&] { check_tensor(tensor); });
  return static_cast<TensorId>(graph_.tensors.size() - 1);
}

Forms Builder::add_input(Value value, const DimOrder& /*order*/) {
  return {{value.dtype(), graph_.inputs.emplace_back(add_tensor(value.dtype(), value.shape()))}};
}

TensorId Builder::form_of(Forms& forms, DType dtype) {
  if (!forms.contains(dtype)) forms.emplace(dtype, cast(forms.begin()->second, dtype));
  return forms.at(dtype);
}

TensorId Builder::take(Value value) {
  visit().take(value);
  const DType dtype = held_as(value.dtype());
  if (!value.is_constant()) return form_of(tensor_of(value, value.order()), dtype);
  Forms& forms = find(value.id()) != nullptr ? *find(value.id()) : define(value, {});
  if (!forms.contains(dtype)) {
    forms[dtype] = add_tensor(dtype, value.shape());
    graph_.tensors.back()->host_id = value.id();
  }
  return forms.at(dtype);
}

TensorId Builder::constant(DType dtype, const Ints& shape, const std::vector<double>& numbers) {
  const TensorId id = add_tensor(dtype, shape);
  std::vector<uint8_t>& data = graph_.tensors[id]->data;
  data.resize(numbers.size() * size_of(dtype));
  for (int64_t index = 0; index < std::ssize(numbers); ++index) store_as(dtype, data.data(), index, numbers[index]);
  return id;
}

void Builder::give(Value value, TensorId tensor) {
  const DType dtype = held_as(value.dtype());
  if (dtype != value.dtype()) computed_in_half_.insert(value.id());
  define(value, {{dtype, reshape(cast(tensor, dtype), value.shape())}});
}

TensorId Builder::add(wire::KindUnion kind, const std::vector<TensorId>& inputs, Ints result) {
  return add(std::move(kind), inputs, std::move(result), dtype(inputs.front()));
}

TensorId Builder::add(wire::KindUnion kind, const std::vector<TensorId>& inputs, Ints result, DType result_dtype) {
  Operation& operation = *graph_.nodes.emplace_back(std::make_unique<Operation>());
  operation.kind = std::move(kind);
  operation.inputs = inputs;
  operation.output = add_tensor(result_dtype, std::move(result));
  operation.debug_handle = debug_handle();
  declining([&] {
    check_operation(graph_, operation);
    check_known_faults(graph_, operation);
  });
  return operation.output;
}

TensorId Builder::reshape(TensorId input, Ints result) {
  return shape(input) == result ? input : add(kind<wire::ReshapeT>(), {input}, std::move(result));
}

TensorId Builder::cast(TensorId input, DType result) {
  return dtype(input) == result ? input : add(kind<wire::CastT>(), {input}, shape(input), result);
}

std::vector<std::byte> Builder::finish() {
  for (const Output& output : outputs()) graph_.outputs.push_back(form_of(*find(output.id), output.dtype));
  return write_payload(graph_);
}

}  // namespace ferrule::mps
