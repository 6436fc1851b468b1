#include "library.hpp"

#include <fmt/format.h>

#include <xnnpack.h>

#include <algorithm>
#include <array>
#include <map>

#include "ferrule/plugin.h"
#include "ferrule/plugin/status.hpp"

namespace ferrule::xnnpack {
namespace {

static_assert(kTransposeWeights == XNN_FLAG_TRANSPOSE_WEIGHTS && kAlignCorners == XNN_FLAG_ALIGN_CORNERS &&
              kNoTensor == XNN_INVALID_VALUE_ID && kHighestRank <= XNN_MAX_TENSOR_DIMS &&
              XNN_EXTRA_BYTES <= FERRULE_ALIGNMENT);

using Sizes = std::vector<size_t>;
Sizes sizes_of(const Ints& list) { return {list.begin(), list.end()}; }

void check_status(xnn_status status, std::string_view doing) {
  constexpr std::array kReasons{"",
                                "it is not initialised",
                                "a parameter is invalid",
                                "its state is invalid",
                                "a parameter is not supported",
                                "this CPU is not supported",
                                "memory ran out"};
  if (status == xnn_status_success) return;
  const auto code = static_cast<size_t>(status);
  throw Error(
      fmt::format("XNNPACK cannot {}: {}", doing, code < kReasons.size() ? kReasons[code] : "it gives no reason"));
}

/// An operation with the library's own ids.
struct Call {
  xnn_subgraph_t subgraph;
  const Graph& graph;
  const Operation& operation;
  std::array<uint32_t, 4> inputs;
  uint32_t output;
};

#ifdef HAS_XNN_DEFINE_UNARY

const std::map<Kind, xnn_unary_operator> kUnary{{Kind::Abs, xnn_unary_abs},
                                                {Kind::Ceiling, xnn_unary_ceiling},
                                                {Kind::Clamp, xnn_unary_clamp},
                                                {Kind::Convert, xnn_unary_convert},
                                                {Kind::Cosine, xnn_unary_cosine},
                                                {Kind::Elu, xnn_unary_elu},
                                                {Kind::Exp, xnn_unary_exp},
                                                {Kind::Floor, xnn_unary_floor},
                                                {Kind::Gelu, xnn_unary_gelu},
                                                {Kind::HardSwish, xnn_unary_hardswish},
                                                {Kind::LeakyRelu, xnn_unary_leaky_relu},
                                                {Kind::Negate, xnn_unary_negate},
                                                {Kind::Sigmoid, xnn_unary_sigmoid},
                                                {Kind::Sine, xnn_unary_sine},
                                                {Kind::Square, xnn_unary_square},
                                                {Kind::Tanh, xnn_unary_tanh}};

const std::map<Kind, xnn_binary_operator> kBinary{
    {Kind::Add, xnn_binary_add},       {Kind::Subtract, xnn_binary_subtract}, {Kind::Multiply, xnn_binary_multiply},
    {Kind::Divide, xnn_binary_divide}, {Kind::Maximum, xnn_binary_maximum},   {Kind::Minimum, xnn_binary_minimum},
    {Kind::Prelu, xnn_binary_prelu}};

xnn_status define_join(const Call& call) {
  const auto axis = static_cast<int32_t>(call.operation.first.front());
#ifdef HAS_XNN_DEFINE_CONCATENATE
  return xnn_define_concatenate(call.subgraph, axis, call.operation.inputs.size(), call.inputs.data(), call.output, 0);
#else
  const auto [first, second, third, fourth] = call.inputs;
  if (call.operation.kind == Kind::Join2)
    return xnn_define_concatenate2(call.subgraph, axis, first, second, call.output, 0);
  if (call.operation.kind == Kind::Join3)
    return xnn_define_concatenate3(call.subgraph, axis, first, second, third, call.output, 0);
  return xnn_define_concatenate4(call.subgraph, axis, first, second, third, fourth, call.output, 0);
#endif
}

/// The kinds whose calls differ between versions.
xnn_status define_versioned(const Call& call) {
  const auto& [subgraph, graph, operation, inputs, output] = call;
  if (const auto unary = kUnary.find(operation.kind); unary != kUnary.end()) {
    xnn_unary_params parameters{};
    parameters.clamp = {operation.low, operation.high};
    if (operation.kind == Kind::Elu) parameters.elu = {operation.number};
    if (operation.kind == Kind::LeakyRelu) parameters.leaky_relu = {operation.number};
    return xnn_define_unary(subgraph, unary->second, &parameters, inputs[0], output, 0);
  }
  if (const auto binary = kBinary.find(operation.kind); binary != kBinary.end()) {
    const xnn_binary_params parameters{operation.low, operation.high};
    return xnn_define_binary(subgraph, binary->second, &parameters, inputs[0], inputs[1], output, 0);
  }
  const Sizes first = sizes_of(operation.first);
  constexpr std::array<size_t, 2> kImageAxes{1, 2};
  switch (operation.kind) {
    case Kind::GlobalAverage:
      return xnn_define_static_reduce(subgraph, xnn_reduce_mean, 2, kImageAxes.data(), inputs[0], output,
                                      XNN_FLAG_KEEP_DIMS);
    case Kind::BatchProduct: return xnn_define_batch_matrix_multiply(subgraph, inputs[0], inputs[1], output, 0);
    case Kind::Transpose:
      return xnn_define_static_transpose(subgraph, first.size(), first.data(), inputs[0], output, 0);
    case Kind::Slice:
      return xnn_define_static_slice(subgraph, first.size(), first.data(), sizes_of(operation.second).data(), inputs[0],
                                     output, 0);
    default: return define_join(call);
  }
}

#else

/// The kinds whose calls differ between versions.
xnn_status define_versioned(const Call& call) {
  const auto& [subgraph, graph, operation, inputs, output] = call;
  const float low = operation.low;
  const float high = operation.high;
  switch (operation.kind) {
    case Kind::Abs: return xnn_define_abs(subgraph, inputs[0], output, 0);
    case Kind::Ceiling: return xnn_define_ceiling(subgraph, inputs[0], output, 0);
    case Kind::Clamp: return xnn_define_clamp(subgraph, low, high, inputs[0], output, 0);
    case Kind::Convert: return xnn_define_convert(subgraph, inputs[0], output, 0);
    case Kind::Elu: return xnn_define_elu(subgraph, operation.number, inputs[0], output, 0);
    case Kind::Floor: return xnn_define_floor(subgraph, inputs[0], output, 0);
    case Kind::HardSwish: return xnn_define_hardswish(subgraph, inputs[0], output, 0);
    case Kind::LeakyRelu: return xnn_define_leaky_relu(subgraph, operation.number, inputs[0], output, 0);
    case Kind::Negate: return xnn_define_negate(subgraph, inputs[0], output, 0);
    case Kind::Sigmoid: return xnn_define_sigmoid(subgraph, inputs[0], output, 0);
    case Kind::Square: return xnn_define_square(subgraph, inputs[0], output, 0);
    case Kind::SquareRoot: return xnn_define_square_root(subgraph, inputs[0], output, 0);
    case Kind::Add: return xnn_define_add2(subgraph, low, high, inputs[0], inputs[1], output, 0);
    case Kind::Subtract: return xnn_define_subtract(subgraph, low, high, inputs[0], inputs[1], output, 0);
    case Kind::Multiply: return xnn_define_multiply2(subgraph, low, high, inputs[0], inputs[1], output, 0);
    case Kind::Divide: return xnn_define_divide(subgraph, low, high, inputs[0], inputs[1], output, 0);
    case Kind::Maximum: return xnn_define_maximum2(subgraph, inputs[0], inputs[1], output, 0);
    case Kind::Minimum: return xnn_define_minimum2(subgraph, inputs[0], inputs[1], output, 0);
    case Kind::Prelu: return xnn_define_prelu(subgraph, inputs[0], inputs[1], output, 0);
    case Kind::GlobalAverage: return xnn_define_global_average_pooling_2d(subgraph, low, high, inputs[0], output, 0);
    default: return xnn_status_unsupported_parameter;
  }
}

#endif

xnn_status define_windowed(const Call& call) {
  const auto& [subgraph, graph, operation, inputs, output] = call;
  const auto& [size, stride, dilation, before, after, extra] = operation.window;
  const int64_t groups = operation.groups;
  const size_t group_inputs = graph.tensors[operation.inputs[0]].shape[3] / groups;
  const size_t group_outputs = graph.tensors[operation.output].shape[3] / groups;
  const float low = operation.low;
  const float high = operation.high;
  switch (operation.kind) {
    case Kind::AveragePool:
      return xnn_define_average_pooling_2d(subgraph, before[0], after[1], after[0], before[1], size[0], size[1],
                                           stride[0], stride[1], low, high, inputs[0], output, 0);
    case Kind::MaxPool:
      return xnn_define_max_pooling_2d(subgraph, before[0], after[1], after[0], before[1], size[0], size[1], stride[0],
                                       stride[1], dilation[0], dilation[1], low, high, inputs[0], output, 0);
    case Kind::Depthwise:
      return xnn_define_depthwise_convolution_2d(subgraph, before[0], after[1], after[0], before[1], size[0], size[1],
                                                 stride[0], stride[1], dilation[0], dilation[1], group_outputs, groups,
                                                 low, high, inputs[0], inputs[1], inputs[2], output, 0);
    case Kind::Deconvolution:
      return xnn_define_deconvolution_2d(subgraph, before[0], after[1], after[0], before[1], extra[0], extra[1],
                                         size[0], size[1], stride[0], stride[1], dilation[0], dilation[1], groups,
                                         group_inputs, group_outputs, low, high, inputs[0], inputs[1], inputs[2],
                                         output, 0);
    default:
      return xnn_define_convolution_2d(subgraph, before[0], after[1], after[0], before[1], size[0], size[1], stride[0],
                                       stride[1], dilation[0], dilation[1], groups, group_inputs, group_outputs, low,
                                       high, inputs[0], inputs[1], inputs[2], output, 0);
  }
}

xnn_status define(const Call& call) {
  const auto& [subgraph, graph, operation, inputs, output] = call;
  const Layout layout = layout_of(operation.kind);
  if (layout == Layout::kConvolution || layout == Layout::kPooling) return define_windowed(call);
  const Sizes first = sizes_of(operation.first);
  const Sizes second = sizes_of(operation.second);
  switch (operation.kind) {
    case Kind::FullyConnected:
      return xnn_define_fully_connected(subgraph, operation.low, operation.high, inputs[0], inputs[1], inputs[2],
                                        output, operation.flags);
    case Kind::Softmax: return xnn_define_softmax(subgraph, inputs[0], output, 0);
    case Kind::Reshape: return xnn_define_static_reshape(subgraph, first.size(), first.data(), inputs[0], output, 0);
    case Kind::Resize:
      return xnn_define_static_resize_bilinear_2d(subgraph, first[0], first[1], inputs[0], output, operation.flags);
    case Kind::Pad:
#ifdef HAS_XNN_DEFINE_STATIC_CONSTANT_PAD_V2
      return xnn_define_static_constant_pad_v2(subgraph, first.size(), first.data(), second.data(), operation.number,
                                               inputs[0], output, 0);
#else
      return xnn_define_static_constant_pad(subgraph, first.data(), second.data(), operation.number, inputs[0], output,
                                            0);
#endif
    default: return define_versioned(call);
  }
}

uint32_t define(xnn_subgraph_t subgraph, const Tensor& tensor, uint32_t external_id, uint32_t flags) {
  const Type& type = tensor.type;
  const Sizes shape = sizes_of(tensor.shape);
  const void* data = tensor.data.empty() ? nullptr : tensor.data.data();
  const bool is_narrow = type.dtype == DType::kInt8;
  uint32_t id = kNoTensor;
  xnn_status status = xnn_status_success;
  if (type.dtype == DType::kFloat32) {
    status =
        xnn_define_tensor_value(subgraph, xnn_datatype_fp32, shape.size(), shape.data(), data, external_id, flags, &id);
  } else if (type.dim) {
    status = xnn_define_channelwise_quantized_tensor_value(
        subgraph, is_narrow ? xnn_datatype_qcint8 : xnn_datatype_qcint32, type.scales.data(), shape.size(), *type.dim,
        shape.data(), data, external_id, flags, &id);
  } else {
    status = xnn_define_quantized_tensor_value(subgraph, is_narrow ? xnn_datatype_qint8 : xnn_datatype_qint32,
                                               type.zero_point, type.scales.front(), shape.size(), shape.data(), data,
                                               external_id, flags, &id);
  }
  check_status(status, "define a value");
  return id;
}

}  // namespace

bool library_has(Kind kind, bool is_recent) {
  using enum Kind;
  constexpr std::array kRecent{Transpose, Slice, Join2, Join3, Join4, BatchProduct, Gelu, Tanh, Exp, Sine, Cosine};
  // Recent versions approximate this in a way that turns infinity into NaN, as they do two more that are left out.
  if (kind == SquareRoot) return !is_recent;
  return layout_of(kind) != Layout::kUnused && (is_recent || std::ranges::count(kRecent, kind) == 0);
}

Runtime::Runtime(const Graph& graph, pthreadpool_t pool)
    : runtime_(nullptr, [](xnn_runtime* runtime) { xnn_delete_runtime(runtime); }) {
  check_status(xnn_initialize(nullptr), "start");
  xnn_subgraph_t subgraph = nullptr;
  check_status(xnn_create_subgraph(static_cast<uint32_t>(graph.inputs.size() + graph.outputs.size()), 0, &subgraph),
               "make a subgraph");
  const std::unique_ptr<xnn_subgraph, xnn_status (*)(xnn_subgraph_t)> owner(subgraph, xnn_delete_subgraph);

  std::vector<uint32_t> ids(graph.tensors.size(), kNoTensor);
  uint32_t external_id = 0;
  for (const TensorId id : graph.inputs)
    ids[id] = define(subgraph, graph.tensors[id], external_id++, XNN_VALUE_FLAG_EXTERNAL_INPUT);
  for (const TensorId id : graph.outputs)
    ids[id] = define(subgraph, graph.tensors[id], external_id++, XNN_VALUE_FLAG_EXTERNAL_OUTPUT);
  const auto id_of = [&](TensorId id) {
    return ids[id] != kNoTensor ? ids[id] : ids[id] = define(subgraph, graph.tensors[id], XNN_INVALID_VALUE_ID, 0);
  };
  for (const Operation& operation : graph.operations) {
    std::array inputs{kNoTensor, kNoTensor, kNoTensor, kNoTensor};
    std::ranges::transform(operation.inputs, inputs.begin(), id_of);
    check_status(define({subgraph, graph, operation, inputs, id_of(operation.output)}),
                 fmt::format("define the {} with the debug handle {}", wire::EnumNameKind(operation.kind),
                             operation.debug_handle));
  }
  xnn_runtime_t runtime = nullptr;
  check_status(xnn_create_runtime_v2(subgraph, pool, 0, &runtime), "make a runtime");
  runtime_.reset(runtime);
}

void Runtime::run(std::span<void* const> buffers) {
  if (!std::ranges::equal(buffers, bound_)) {
    bound_.clear();
    std::vector<xnn_external_value> values;
    for (void* const buffer : buffers) values.push_back({static_cast<uint32_t>(values.size()), buffer});
    check_status(xnn_setup_runtime(runtime_.get(), values.size(), values.data()), "take the buffers");
    bound_.assign(buffers.begin(), buffers.end());
  }
  check_status(xnn_invoke_runtime(runtime_.get()), "run");
}

}  // namespace ferrule::xnnpack
