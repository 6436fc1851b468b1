#include "core/formats/pte/xnnpack_values.hpp"

#include <algorithm>
#include <cfloat>
#include <cstring>

#include "core/graph/quantization.hpp"
#include "core/operators/notation.hpp"

namespace ferrule::core::pte {
namespace {

using xnn::Datatype;

constexpr uint32_t kIsInput = 1;
constexpr uint32_t kIsOutput = 2;

DType stored_dtype_of(const xnn::Tensor& tensor) {
  switch (tensor.datatype()) {
    case Datatype::FP32:
    case Datatype::QDINT8: return DType::kFloat32;
    case Datatype::FP16: return DType::kFloat16;
    case Datatype::BF16: return DType::kBFloat16;
    case Datatype::QUINT8: return DType::kUInt8;
    case Datatype::QINT8:
    case Datatype::QCINT8:
    case Datatype::QCINT4:
    case Datatype::QBINT4: return DType::kInt8;
    case Datatype::QINT32:
    case Datatype::QCINT32: return DType::kInt32;
    default: fail("Ferrule cannot read XNNPACK's datatype {}", static_cast<int>(tensor.datatype()));
  }
}

/// The arguments of a quantize or dequantize, after the tensor.
std::vector<Argument> quantization_arguments(const xnn::PerTensor& scaling, DType dtype) {
  check_file(is_integer(dtype), "floats have a scale");
  return {double{scaling.scale()}, int64_t{scaling.zero_point()}, lowest_of(dtype), highest_of(dtype), dtype};
}

}  // namespace

Traced Arranged::in(const DimOrder& wanted) const {
  check(wanted.size() == order.size(), "a node needs {} dims, not {}", wanted.size(), order.size());
  Ints dims(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) dims[wanted[axis]] = order[axis];
  return tensor.permute(dims);
}

XnnpackValues::XnnpackValues(Buffer payload, const Indices& arguments, MethodValues& method)
    : payload_(std::move(payload)), arguments_(arguments), method_(&method) {
  // Behind the magic and the header's length: the offset and size of the graph, and then those of the constants.
  std::array<uint32_t, 3> fields{};
  check(payload_.size() >= 30 && payload_.text().substr(4, 4) == "XH00",
        "its payload is older than ExecuTorch 0.2, or damaged");
  std::memcpy(fields.data(), payload_.data() + 10, sizeof(fields));
  const auto [graph_offset, graph_size, constants_offset] = fields;
  constants_ = payload_.slice(constants_offset, payload_.size() - std::min<size_t>(constants_offset, payload_.size()));
  const auto* start = reinterpret_cast<const uint8_t*>(payload_.slice(graph_offset, graph_size).data());
  check_file(graph_offset % 16 == 0 && graph_size < FLATBUFFERS_MAX_BUFFER_SIZE, "a payload's header is wrong");
  flatbuffers::Verifier verifier(start, graph_size, kMaxNesting, graph_size / 4);
  check_file(xnn::VerifyGraphBuffer(verifier), "a payload's FlatBuffer does not verify");
  graph_ = xnn::GetGraph(start);

  for (const auto* value : items_of<const xnn::Value*>(graph_->values())) {
    const xnn::QuantizedTensor* quantized = value->tensor_as_QuantizedTensor();
    const xnn::Tensor& tensor = present(quantized != nullptr ? quantized->tensor() : value->tensor_as_Tensor());
    check_file(records_.emplace(tensor.id(), Record{&tensor, quantized}).second, "two tensors have one id");
    if ((tensor.flags() & kIsInput) == 0) continue;
    const Index index = argument_for(tensor);
    define_stored(tensor.id(), {method.tensor(index), method.record_of(index).order});
  }
}

const XnnpackValues::Record& XnnpackValues::record_of(uint32_t id) const {
  check_file(records_.contains(id), "a node names no tensor");
  return records_.at(id);
}

Index XnnpackValues::argument_for(const xnn::Tensor& tensor) const {
  check_file(tensor.external_id() < arguments_.size(), "a delegate's call has too few arguments");
  return arguments_[tensor.external_id()];
}

Traced XnnpackValues::constant(uint32_t index, const TensorType& type) {
  const xnn::Constant& entry = *item_of(graph_->constants(), index);
  const DimOrder order = contiguous_order(type.shape.size());
  return method_->builder().constant(entry.key() != nullptr
                                         ? method_->file().named_tensor(entry.key()->str(), type, order)
                                         : copy_tensor(constants_.slice(entry.offset(), entry.size()), type, order));
}

Traced XnnpackValues::stored_constant(const xnn::Tensor& tensor) {
  const Shape shape = items_of<int64_t>(tensor.shape());
  if (tensor.datatype() != Datatype::QCINT4 && tensor.datatype() != Datatype::QBINT4)
    return constant(tensor.constant(), {stored_dtype_of(tensor), shape});
  check_file(shape.size() == 2, "weights of four bits are no matrix");
  // XNNPACK adds 8 to each, where Ferrule has two's complement.
  const Traced bytes = constant(tensor.constant(), {DType::kUInt8, {shape[0], (shape[1] + 1) / 2}});
  const Buffer packed = bytes.builder().graph()[bytes].constant.value_or(Buffer());
  for (std::byte& pair : std::span(packed.mutable_data(), packed.size())) pair ^= std::byte{0x88};
  return bytes.call(kUnpackInt4).slice(1, 0, shape[1]);
}

Arranged XnnpackValues::stored(uint32_t id) {
  if (!values_.contains(id)) {
    const xnn::Tensor& tensor = *record_of(id).tensor;
    check_file(tensor.constant() > 0, "a tensor is read before it is written");
    define_stored(id, Arranged::plain(stored_constant(tensor)));
  }
  return values_.at(id);
}

template <class Scaling>
Traced XnnpackValues::scales_of(const Scaling& scaling, DType dtype, int64_t count) {
  if (scaling.scales_constant() > 0) return constant(scaling.scales_constant(), {dtype, {count}}).to(DType::kFloat32);
  const std::vector<float> scales = items_of<float>(scaling.scales());
  check_file(std::ssize(scales) == count, "the scales do not fit their tensor");
  return method_->builder().constant({{DType::kFloat32, {count}}, Buffer::copy_of(std::as_bytes(std::span(scales)))});
}

Traced XnnpackValues::dequantized(const Record& record, const Arranged& integers) {
  const Traced tensor = integers.tensor;
  const DType dtype = tensor.dtype();
  if (is_float(dtype)) return tensor;
  if (const xnn::PerTensor* scaling = present(record.quantized).scaling_as_PerTensor())
    return tensor.call(kDequantize, quantization_arguments(*scaling, dtype));
  if (const xnn::PerChannel* scaling = record.quantized->scaling_as_PerChannel()) {
    const int64_t axis = integers.order.empty() ? 0 : integers.order[wrap_dim(scaling->dim(), tensor.rank())];
    return tensor.call(kDequantizePerChannel, {scales_of(*scaling, DType::kFloat32, tensor.size(axis)), None{}, axis,
                                               lowest_of(dtype), highest_of(dtype), dtype});
  }
  const xnn::PerGroup& scaling = present(record.quantized->scaling_as_PerGroup());
  const int64_t group = scaling.group_size();
  check_file(integers.order == DimOrder{0, 1} && scaling.dim() == 0 && group > 0 && tensor.size(1) % group == 0,
             "the groups do not fit their weights");
  const Traced scales = scales_of(scaling, DType::kBFloat16, element_count(tensor.shape()) / group);
  return tensor.call("quantized_decomposed.dequantize_per_channel_group.default",
                     {scales.view({tensor.size(0), -1}), None{}, -8, 7, dtype, group, DType::kFloat32});
}

Arranged XnnpackValues::real(uint32_t id) {
  const Arranged value = stored(id);
  return {dequantized(record_of(id), value), value.order};
}

Traced XnnpackValues::real(uint32_t id, const DimOrder& order) {
  return dequantized(record_of(id), {stored(id).in(order), order});
}

bool XnnpackValues::are_alike(uint32_t one, uint32_t other) const {
  const auto scale_of = [&](uint32_t id) -> std::optional<std::pair<float, int32_t>> {
    const xnn::QuantizedTensor* quantized = record_of(id).quantized;
    if (quantized == nullptr) return std::pair(0.0F, 0);
    const xnn::PerTensor* scaling = quantized->scaling_as_PerTensor();
    return scaling == nullptr ? std::nullopt : std::optional(std::pair(scaling->scale(), scaling->zero_point()));
  };
  return record_of(one).tensor->datatype() == record_of(other).tensor->datatype() && scale_of(one) &&
         scale_of(one) == scale_of(other);
}

void XnnpackValues::define_stored(uint32_t id, Arranged value) {
  check_file(value.tensor.dtype() == stored_dtype_of(*record_of(id).tensor) &&
                 value.order.size() == value.tensor.shape().size(),
             "a tensor has another type than its record");
  check_file(values_.emplace(id, std::move(value)).second, "a tensor is written twice");
}

void XnnpackValues::define(uint32_t id, Arranged real) {
  const auto& [tensor, quantized] = record_of(id);
  const DType dtype = stored_dtype_of(*tensor);
  if (tensor->datatype() == Datatype::QDINT8) {
    // Each row gets a scale of its own. The integers are kept as the numbers that they stand for.
    const int64_t dims = present(present(quantized).scaling_as_PerRow()).row_dims();
    check_file(dims > 0 && dims <= real.tensor.rank(), "a row has too many dims");
    const Traced memory = real.as_in_memory().to(dtype);
    const Traced rows = memory.call("aten.flatten.using_ints", {-dims, -1});
    real = Arranged::plain(
        rows.size(-1) < 2
            ? memory
            : rows.call("ferrule.round_rows.default", {INT8_MIN, INT8_MAX, double{FLT_MIN}}).view(memory.shape()));
  } else if (is_float(dtype)) {
    real.tensor = real.tensor.to(dtype);
  } else {
    real.tensor =
        real.tensor.to(DType::kFloat32)
            .call(kQuantize, quantization_arguments(present(present(quantized).scaling_as_PerTensor()), dtype));
  }
  method_->builder().name_result(real.tensor);
  define_stored(id, std::move(real));
}

void XnnpackValues::write_outputs() {
  for (const auto& [id, record] : records_) {
    if ((record.tensor->flags() & kIsOutput) == 0) continue;
    const Index index = argument_for(*record.tensor);
    const MethodValues::Record wanted = method_->record_of(index);
    const Arranged value = stored(id);
    // XNNPACK may give a 0-d result one dim, or the other way round.
    method_->write(index, value.order.size() == wanted.order.size() ? value.in(wanted.order)
                                                                    : value.as_in_memory().view(wanted.type.shape));
  }
}

}  // namespace ferrule::core::pte
