#include "builder.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "format/payload.hpp"
#include "weights.hpp"

namespace ferrule::xnnpack {
namespace {

using plugin::declining;

/// The library refuses these only when a runtime is made, which would be too late.
void check_scales(const Graph& graph, const Operation& operation, const Type& result) {
  const auto scales_of = [&](size_t index) { return graph.tensors[operation.inputs[index]].type.scales; };
  const auto require_ratio = [&](float scale, float lowest) {
    const float ratio = scale / result.scales.front();
    require(ratio >= lowest && ratio < 256, "XNNPACK takes a ratio of scales from ", lowest, " to 256 here, not ",
            ratio);
  };
  if (operation.kind == Kind::Add || operation.kind == Kind::Subtract) {
    for (const size_t side : {0, 1}) require_ratio(scales_of(side).front(), 0x1p-10F);
  } else if (operation.kind == Kind::Multiply) {
    require_ratio(scales_of(0).front() * scales_of(1).front(), 0x1p-16F);
  } else if (operation.kind == Kind::GlobalAverage) {
    require_ratio(scales_of(0).front(), 0x1p-8F);
  } else if (operation.kind == Kind::FullyConnected || layout_of(operation.kind) == Layout::kConvolution) {
    for (const float scale : scales_of(1)) require_ratio(scales_of(0).front() * scale, 0x1p-32F);
  }
}

/// A real bound as the library stores it for this type.
float stored(const Type& type, float bound) {
  if (type.scales.empty()) return bound;
  return std::nearbyint(
      std::clamp<float>(bound / type.scales.front() + static_cast<float>(type.zero_point), INT8_MIN, INT8_MAX));
}

}  // namespace

Type type_of(Value value) {
  if (value.dtype() == DType::kFloat32) return {};
  require(value.dtype() == DType::kInt8, "it takes only float32 and int8, and ", value.name(), " is ",
          name_of(value.dtype()));
  if (!value.is_quantized()) return {DType::kInt8, {1}};
  const Quantization quantization = value.quantization();
  require(quantization.axis < 0, "only a weight can have a scale for each channel");
  return {DType::kInt8, {static_cast<float>(quantization.scale())}, static_cast<int32_t>(quantization.zero_point())};
}

TensorId Builder::add_tensor(Tensor tensor) {
  declining([&] { check_tensor(tensor); });
  graph_.tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(graph_.tensors.size() - 1);
}

TensorId Builder::add_input(Value value, const DimOrder& order) {
  return graph_.inputs.emplace_back(add_tensor({type_of(value), shape_in_order(value.shape(), order)}));
}

TensorId Builder::take(Value value, const DimOrder& order) {
  return take(value, order, shape_in_order(value.shape(), order));
}

TensorId Builder::take(Value value, const DimOrder& order, const Ints& shape) {
  if (value.is_constant())
    return take_weight(value, view_of(value).permuted(Ints(order.begin(), order.end())), type_of(value), shape);
  visit().take(value, order);
  return reshape(tensor_of(value, order), shape);
}

TensorId Builder::take_weight(Value value, const kernels::TensorView& view, Type type, const Ints& shape) {
  visit().take(value, value.order());
  return add_tensor({std::move(type), shape, key_of(value, view)});
}

TensorId Builder::number(Type type, double stored) {
  std::vector<std::byte>& bytes = storage_.emplace_back(size_of(type.dtype));
  store_as(type.dtype, bytes.data(), 0, stored);
  return add_tensor({std::move(type), {}, "", bytes});
}

void Builder::give(Value value, const DimOrder& order, TensorId tensor) {
  require((*this)[tensor].type == type_of(value), "it would change the scale of ", value.name());
  visit().give(value, order);
  define(value, reshape(tensor, shape_in_order(value.shape(), order)));
}

TensorId Builder::add(Operation operation) {
  Type type = (*this)[operation.inputs.front()].type;
  return add(std::move(operation), std::move(type));
}

TensorId Builder::add(Operation operation, Type result) {
  Ints shape = declining([&] { return result_shape(graph_, operation); });
  require(stored(result, operation.low) < stored(result, operation.high), "XNNPACK cannot clamp to a single value");
  if (!result.scales.empty()) check_scales(graph_, operation, result);
  operation.output = add_tensor({std::move(result), std::move(shape)});
  operation.debug_handle = debug_handle();
  producers_[operation.output] = graph_.operations.size();
  return graph_.operations.emplace_back(std::move(operation)).output;
}

TensorId Builder::reshape(TensorId input, const Ints& shape) {
  return (*this)[input].shape == shape ? input : add({.kind = Kind::Reshape, .inputs = {input}, .first = shape});
}

TensorId Builder::clamp(TensorId input, const Type& result, float low, float high) {
  const bool keeps_type = (*this)[input].type == result;
  if (keeps_type && low == -kInfinity && high == kInfinity) return input;
  // The library merges a clamp into its producer by intersecting their ranges, which is wrong if they do not meet.
  const auto producer = producers_.find(input);
  const Operation* before = producer == producers_.end() ? nullptr : &graph_.operations[producer->second];
  const bool follows_a_range = before != nullptr && (before->low != -kInfinity || before->high != kInfinity);
  if (keeps_type && !follows_a_range) return add({.kind = Kind::Clamp, .inputs = {input}, .low = low, .high = high});
  // Adding zero clamps too, and is the one way to change a scale that every version has.
  const TensorId zero = number(result, result.zero_point);
  return add({.kind = Kind::Add, .inputs = {input, zero}, .low = low, .high = high}, result);
}

std::vector<std::byte> Builder::finish() {
  std::set<TensorId> external;
  for (const Output& output : outputs()) {
    const TensorId tensor = *find(output.id);
    // Each output needs a value of its own that a node writes.
    const bool is_own = producers_.contains(tensor) && external.insert(tensor).second;
    graph_.outputs.push_back(is_own ? tensor
                                    : add({.kind = Kind::Reshape, .inputs = {tensor}, .first = (*this)[tensor].shape}));
  }
  return write_payload(graph_);
}

}  // namespace ferrule::xnnpack
