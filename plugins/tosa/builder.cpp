#include "builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "format/file.hpp"
#include "kernels/simd/strided_loop.hpp"

namespace ferrule::tosa {
namespace {

using kernels::TensorView;
using plugin::declining;

/// The view's elements in C order, with a uint8 as the int8 that is 128 less.
Bytes bytes_of(const TensorView& view) {
  const size_t size = size_of(view.dtype);
  Bytes bytes(static_cast<size_t>(view.element_count()) * size);
  const std::span shape = std::span(view.shape).first(view.rank);
  const kernels::simd::StridedLoop<2> loop(
      {TensorView::dense(view.dtype, shape, contiguous_order(shape.size())), view});
  dispatch(view.dtype, [&]<class T>(T) {
    loop.for_each_row(0, loop.count(), [&](const auto& offsets, int64_t length) {
      T* const to = reinterpret_cast<T*>(bytes.data()) + offsets[0];
      const T* const from = view.first<const T>() + offsets[1];
      const int64_t stride = loop.dims[0].strides[1];
      for (int64_t at = 0; at < length; ++at) to[at] = from[at * stride];
    });
  });
  if (view.dtype == DType::kUInt8) std::ranges::for_each(bytes, [](std::byte& byte) { byte ^= std::byte{0x80}; });
  return bytes;
}

}  // namespace

std::string Builder::name_for(std::string_view part) const {
  return fmt::format("{}/{}", is_at_border() ? "border" : node_name(), part);
}

std::string Builder::unique(const std::string& name) {
  const int earlier = name_counts_[name]++;
  return earlier == 0 ? name : unique(fmt::format("{}_{}", name, earlier));
}

TensorId Builder::add_tensor(Tensor tensor) {
  declining([&] { check_tensor(tensor); });
  tensor.name = unique(tensor.name);
  graph_.tensors.push_back(std::move(tensor));
  return graph_.tensors.size() - 1;
}

TensorId Builder::add(Op op, std::vector<TensorId> inputs, Attributes attributes, Type result) {
  Operation operation{op, std::move(inputs), 0, std::move(attributes),
                      is_at_border() ? std::nullopt : std::optional(debug_handle())};
  const std::string name = name_of(op);
  const Signature types = declining([&] { return signature_of(graph_, operation, result); }, name + ' ');
  const std::string lack = spec_->lack(op, types);
  plugin::require(lack.empty(), lack);
  Ints shape = declining([&] { return result_shape(graph_, operation, types.result); }, name + ": ");
  declining([&] { spec_->check_limits(graph_, operation); });
  operation.output = add_tensor({name_for(name), types.result, std::move(shape)});
  return graph_.operations.emplace_back(std::move(operation)).output;
}

TensorId Builder::add_constant(Type type, Ints shape, std::span<const double> numbers) {
  return add_tensor({name_for("constant"), type, std::move(shape), true, storage_.emplace_back(encode(type, numbers))});
}

TensorId Builder::add_weight(const TensorView& view) {
  const TensorId id =
      add_tensor({name_for("weight"), type_of(view.dtype), {view.shape.begin(), view.shape.begin() + view.rank}, true});
  weights_[id] = view;
  return id;
}

const TensorView* Builder::weight_view(TensorId id) const {
  const auto found = weights_.find(id);
  return found == weights_.end() ? nullptr : &found->second;
}

TensorId Builder::change_signedness(TensorId input, bool to_unsigned) {
  const auto number = [&](Type type, double value) { return add_constant(type, {1}, {&value, 1}); };
  // The input's zero point is 128 if it is read as unsigned, and otherwise -128.
  return add(
      Op::RESCALE,
      {input, number(Type::INT32, 0x1p30), number(Type::INT8, 30), number(Type::INT8, -128), number(Type::INT8, 0)},
      {.scale32 = true, .input_unsigned = !to_unsigned, .output_unsigned = to_unsigned}, Type::INT8);
}

TensorId Builder::add_input(Value value, const DimOrder& order) {
  const TensorId input = add_tensor(
      {std::string(value.name()), type_of(value.dtype()),
       shape_in_order(value.shape(), same_layout(value.shape(), value.order(), order) ? value.order() : order)});
  graph_.inputs.push_back(input);
  return value.dtype() == DType::kUInt8 ? change_signedness(input, false) : input;
}

std::set<TensorId> Builder::remove_dead_operations() {
  std::set<TensorId> needed(graph_.outputs.begin(), graph_.outputs.end());
  for (auto operation = graph_.operations.rbegin(); operation != graph_.operations.rend(); ++operation) {
    if (needed.contains(operation->output)) needed.insert(operation->inputs.begin(), operation->inputs.end());
  }
  std::erase_if(graph_.operations, [&](const Operation& operation) { return !needed.contains(operation.output); });
  return needed;
}

std::vector<std::byte> Builder::finish() {
  is_finishing_ = true;
  std::set<TensorId> named(graph_.inputs.begin(), graph_.inputs.end());
  for (const auto& [value, name, dtype] : outputs()) {
    TensorId output = dtype == DType::kUInt8 ? change_signedness(*find(value), true) : *find(value);
    if (graph_.tensors[output].is_constant || !named.insert(output).second) output = add(Op::IDENTITY, {output});
    graph_.tensors[output].name = unique(name);
    graph_.outputs.push_back(output);
  }
  const std::set<TensorId> needed = remove_dead_operations();
  for (const auto& [id, view] : weights_) {
    if (needed.contains(id)) graph_.tensors[id].data = storage_.emplace_back(bytes_of(view));
  }
  return write_file(graph_);
}

}  // namespace ferrule::tosa
