#include "host/executorch/kernels.hpp"

#include <algorithm>
#include <boost/algorithm/string/split.hpp>

#include "core/data/check.hpp"
#include "core/graph/operator.hpp"
#include "ferrule/plugin.hpp"

namespace ferrule::host::executorch {
namespace {

using core::Argument;
using core::Ints;
using core::None;

/// One node, on its way to becoming calls.
class NodeWriter {
 public:
  NodeWriter(Tensors& tensors, const core::Node& node) : tensors_(tensors), node_(node) {}

  Tensors& tensors() const { return tensors_; }
  core::pte::MethodWriter& method() const { return tensors_.method(); }
  const core::Node& node() const { return node_; }
  const core::Value& value(std::string_view name) const { return tensors_.graph()[get<core::ValueId>(name)]; }
  const core::Value& result() const { return tensors_.graph()[node_.outputs.front()]; }
  template <class T>
  const T& get(std::string_view name) const {
    return std::get<T>(node_.argument(name));
  }

  Slot output() const { return tensors_[node_.outputs.front()]; }
  Slot spare(DType dtype, core::Shape shape) const { return method().tensor({dtype, std::move(shape)}); }

  Slot slot_of(const Argument& argument) const {
    if (const auto* id = std::get_if<core::ValueId>(&argument)) return tensors_[*id];
    const auto* ids = std::get_if<core::ValueIds>(&argument);
    if (ids == nullptr) return method().plain(argument);
    Slots items;
    for (const core::ValueId id : *ids) items.push_back(tensors_[id]);
    return method().list(items);
  }

  /// The names of the node's parameters, or None, False or 1, between spaces. With no names, all its arguments.
  Slots arguments(std::string_view names) const {
    static const std::map<std::string, Argument> constants{{"None", None{}}, {"False", false}, {"1", int64_t{1}}};
    Slots slots;
    if (names.empty()) {
      for (const Argument& argument : node_.arguments) slots.push_back(slot_of(argument));
      return slots;
    }
    std::vector<std::string> words;
    for (const std::string& word : boost::split(words, names, [](char letter) { return letter == ' '; }))
      slots.push_back(slot_of(constants.contains(word) ? constants.at(word) : node_.argument(word)));
    return slots;
  }

  /// The kernels take and give indices only as int64.
  void cast(Slot from, Slot to) const {
    method().call("aten::_to_copy.out", {from, slot_of(false), slot_of(None{})}, {to});
  }
  Slot indices(std::string_view name) const {
    const Slot given = slot_of(node_.argument(name));
    if (value(name).type.dtype == DType::kInt64) return given;
    const Slot wide = spare(DType::kInt64, value(name).type.shape);
    cast(given, wide);
    return wide;
  }

 private:
  Tensors& tensors_;
  const core::Node& node_;
};

void view(const NodeWriter& writer) {
  writer.tensors().define(writer.node().outputs.front(), writer.slot_of(writer.node().first_input()));
}

void reorder(const NodeWriter& writer) {
  Ints dims;
  for (const int32_t dim : writer.result().order) dims.push_back(axis_of(dim, writer.value("self").order));
  writer.method().call("aten::permute_copy.out",
                       {writer.tensors().as_in_memory(writer.node().first_input()), writer.slot_of(dims)},
                       {writer.tensors().as_in_memory(writer.node().outputs.front())});
}

/// ExecuTorch would add up 16-bit floats in their own type, and refuses a depth of 0.
void product(const NodeWriter& writer) {
  const auto& [dtype, shape] = writer.result().type;
  const std::string& target = writer.node().op->name;
  core::check(shape.size() <= 4, "ExecuTorch has no 3-D convolution");
  if (target == "aten.bmm.default" && writer.value("self").type.shape.back() == 0)
    return writer.method().call("aten::zeros.out", {writer.slot_of(shape)}, {writer.output()});
  const bool widens = is_float(dtype) && size_of(dtype) == 2;
  Slots arguments = writer.arguments("");
  for (size_t place = 0; widens && place < arguments.size(); ++place) {
    if (!std::holds_alternative<core::ValueId>(writer.node().arguments[place])) continue;
    const Slot narrow = arguments[place];
    writer.cast(narrow, arguments[place] = writer.spare(DType::kFloat32, writer.method().type_of(narrow).shape));
  }
  const Slot sums = widens ? writer.spare(DType::kFloat32, shape) : writer.output();
  writer.method().call(fmt::format("aten::{}.out", target.substr(5, target.rfind('.') - 5)), arguments, {sums});
  if (widens) writer.cast(sums, writer.output());
}

/// ExecuTorch's own kernels for these go through a double, which does not hold every int64.
template <bool WantsRemainder>
void divide(const NodeWriter& writer) {
  if (writer.result().type.dtype != DType::kInt64)
    return writer.method().call(WantsRemainder ? "aten::fmod.Tensor_out" : "aten::div.out_mode", writer.arguments(""),
                                {writer.output()});
  const auto call = [&](std::string_view kernel, const Slots& arguments, DType dtype = DType::kInt64) {
    const Slot result = writer.spare(dtype, writer.result().type.shape);
    writer.method().call(kernel, arguments, {result});
    return result;
  };
  const Slots operands = writer.arguments("self other");
  const Slot one = writer.slot_of(int64_t{1});
  Slot result = call("aten::floor_divide.out", operands);
  if (WantsRemainder || writer.get<std::string>("rounding_mode") == "trunc") {
    const Slot is_inexact =
        call("aten::ne.Tensor_out", {call("aten::mul.out", {result, operands[1]}), operands[0]}, DType::kBool);
    const Slot is_negative = call("aten::lt.Scalar_out", {result, writer.slot_of(int64_t{0})}, DType::kBool);
    result = call("aten::add.out", {result, call("aten::logical_and.out", {is_inexact, is_negative}), one});
  }
  if (WantsRemainder) result = call("aten::sub.out", {operands[0], call("aten::mul.out", {result, operands[1]}), one});
  writer.tensors().define(writer.node().outputs.front(), result);
}

void layer_norm(const NodeWriter& writer) {
  const auto& [dtype, shape] = writer.result().type;
  core::Shape rows = shape;
  std::fill_n(rows.rbegin(), writer.get<Ints>("normalized_shape").size(), 1);
  for (const core::ValueId input : writer.node().inputs())
    core::check(writer.tensors().graph()[input].type.dtype == dtype, "ExecuTorch's layer norm takes only one dtype");
  writer.method().call("aten::native_layer_norm.out", writer.arguments(""),
                       {writer.output(), writer.spare(dtype, rows), writer.spare(dtype, rows)});
}

/// For a kernel that gives elements and their indices, of which the node wants one.
void call_with_indices(const NodeWriter& writer, std::string_view kernel, const Slots& arguments, bool wants_indices) {
  const Slot other =
      writer.spare(wants_indices ? writer.value("self").type.dtype : DType::kInt64, writer.result().type.shape);
  writer.method().call(kernel, arguments,
                       wants_indices ? Slots{other, writer.output()} : Slots{writer.output(), other});
}

template <bool WantsIndices>
void max_pool(const NodeWriter& writer) {
  call_with_indices(writer, "aten::max_pool2d_with_indices.out", writer.arguments(""), WantsIndices);
}

void first_ranks(const NodeWriter& writer) {
  Slots arguments = writer.arguments("self k");
  const int64_t last = std::ssize(writer.result().type.shape) - 1;
  arguments.insert(arguments.end(),
                   {writer.slot_of(last), writer.slot_of(writer.get<bool>("descending")), writer.slot_of(true)});
  call_with_indices(writer, "aten::topk.values", arguments, true);
}

void extreme_index(const NodeWriter& writer) {
  const bool is_wide = writer.result().type.dtype == DType::kInt64;
  const Slot wide = is_wide ? writer.output() : writer.spare(DType::kInt64, writer.result().type.shape);
  writer.method().call(writer.node().op->name == "aten.argmax.default" ? "aten::argmax.out" : "aten::argmin.out",
                       writer.arguments("self dim keepdim"), {wide});
  if (!is_wide) writer.cast(wide, writer.output());
}

void gather(const NodeWriter& writer) {
  Slots arguments = writer.arguments("self dim");
  arguments.insert(arguments.end(), {writer.indices("index"), writer.slot_of(false)});
  writer.method().call("aten::gather.out", arguments, {writer.output()});
}

template <bool Adds>
void put_slices(const NodeWriter& writer) {
  if (Adds) core::check(writer.get<std::string>("reduce") == "sum", "ExecuTorch can only add by index");
  Slots indices(writer.get<int64_t>("dim"), writer.slot_of(None{}));
  indices.push_back(writer.indices("index"));
  const Slots operands = writer.arguments("self source");
  writer.method().call("aten::index_put.out",
                       {operands[0], writer.method().list(indices, true), operands[1], writer.slot_of(Adds)},
                       {writer.output()});
}

void quantization(const NodeWriter& writer) {
  writer.method().call(writer.node().op->traits.quantizes ? "quantized_decomposed::quantize_per_tensor.out"
                                                          : "quantized_decomposed::dequantize_per_tensor.out",
                       writer.arguments(""), {writer.output()});
}

/// A row either names a kernel and its arguments, or has a function.
struct Row {
  DTypeSet dtypes;
  std::string kernel;
  std::string_view arguments{};
  void (*write)(const NodeWriter&) = nullptr;
};

const std::map<std::string, Row, std::less<>>& rows() {
  static const auto all = [] {
    std::map<std::string, Row, std::less<>> table{
        {"aten._softmax.default", {kFloats, "aten::_softmax.out", "self dim False"}},
        {"aten._log_softmax.default", {kFloats, "aten::_log_softmax.out", "self dim False"}},
        {"aten._to_copy.default", {kAllDTypes, "aten::_to_copy.out", "self False None"}},
        {"aten.add.Tensor", {kNumbers, "aten::add.out", "self other 1"}},
        {"aten.sub.Tensor", {kNumbers, "aten::sub.out", "self other 1"}},
        {"aten.mul.Tensor", {kNumbers, "aten::mul.out"}},
        {"aten.div.Tensor", {kFloats, "aten::div.out"}},
        {"aten.pow.Tensor_Tensor", {kNumbers, "aten::pow.Tensor_Tensor_out"}},
        {"aten.where.self", {kAllDTypes, "aten::where.self_out"}},
        {"aten.sum.dim_IntList", {kNumbers, "aten::sum.IntList_out"}},
        {"aten.mean.dim", {kFloats, "aten::mean.out"}},
        {"aten.embedding.default", {kAllDTypes, "aten::embedding.out"}},
        {"aten.expand.default", {kAllDTypes, "aten::expand_copy.out"}},
        {"aten.permute.default", {kAllDTypes, "aten::permute_copy.out"}},
        {"aten.slice.Tensor", {kAllDTypes, "aten::slice_copy.Tensor_out"}},
        {"aten.upsample_bilinear2d.vec", {kFloats, "aten::upsample_bilinear2d.vec_out"}},
        {"aten.view.default", {kAllDTypes, "", "", view}},
        {std::string(core::kReorder), {kAllDTypes, "", "", reorder}},
        {"aten.convolution.default", {kFloats, "", "", product}},
        {"aten.addmm.default", {kFloats, "", "", product}},
        {"aten.mm.default", {kFloats, "", "", product}},
        {"aten.bmm.default", {kNumbers, "", "", product}},
        {"aten.div.Tensor_mode", {kNumbers, "", "", divide<false>}},
        {"aten.fmod.Tensor", {kNumbers, "", "", divide<true>}},
        {"aten.layer_norm.default", {kFloats, "", "", layer_norm}},
        {"aten.max_pool2d.default", {kNumbers, "", "", max_pool<false>}},
        {"ferrule.max_pool_indices.default", {kNumbers, "", "", max_pool<true>}},
        {"ferrule.first_ranks.default", {kNumbers, "", "", first_ranks}},
        {"aten.argmax.default", {kNumbers, "", "", extreme_index}},
        {"aten.argmin.default", {kNumbers, "", "", extreme_index}},
        {"aten.gather.default", {kAllDTypes, "", "", gather}},
        {"aten.index_copy.default", {kAllDTypes, "", "", put_slices<false>}},
        {"aten.index_reduce.default", {kNumbers, "", "", put_slices<true>}},
        {std::string(plugin::kQuantize), {{DType::kFloat32}, "", "", quantization}},
        {std::string(plugin::kDequantize), {{DType::kInt8, DType::kUInt8, DType::kInt16}, "", "", quantization}},
    };
    // These kernels have the operator's name and arguments.
    const auto add = [&](DTypeSet dtypes, std::string_view overload, std::initializer_list<std::string_view> names) {
      for (const std::string_view name : names)
        table[fmt::format("aten.{}.{}", name, overload)] = {
            dtypes, fmt::format("aten::{}.{}", name, overload == "default" ? "out" : "Tensor_out")};
    };
    add(kFloats, "default",
        {"_adaptive_avg_pool2d",
         "atan2",
         "avg_pool2d",
         "ceil",
         "cos",
         "elu",
         "erf",
         "exp",
         "expm1",
         "floor",
         "gelu",
         "grid_sampler_2d",
         "leaky_relu",
         "log",
         "log10",
         "log1p",
         "log2",
         "reciprocal",
         "round",
         "rsqrt",
         "sigmoid",
         "sin",
         "sqrt",
         "tanh",
         "trunc"});
    add(kNumbers, "default", {"abs", "clamp", "cumsum", "hardtanh", "maximum", "minimum", "neg", "relu"});
    add(kAllDTypes, "default",
        {"amax", "amin", "cat", "constant_pad_nd", "index_select", "logical_and", "logical_not", "logical_or",
         "slice_scatter"});
    add(kAllDTypes, "Tensor", {"bitwise_and", "eq", "ge", "gt", "le", "lt", "ne"});
    return table;
  }();
  return all;
}

class NoPayload : public plugin::PayloadBuilder {
 public:
  std::vector<std::byte> finish() override { return {}; }
};

plugin::Backend create(plugin::Host /*host*/, const plugin::Options& /*options*/) {
  plugin::Backend backend{
      .flags = FERRULE_PROPAGATES_NAN,
      .execution = FERRULE_EXECUTES_ELSEWHERE,
      .begin_partition = [](const plugin::Partition& /*partition*/) { return std::make_unique<NoPayload>(); }};
  const auto visit = [](plugin::Visit& /*visit*/, const plugin::Node& node) {
    if (node.target() == "aten.mm.default" || node.target() == "aten.addmm.default")
      plugin::require(node.value("mat2").element_count() > 0, "it takes a depth of 0 only as aten.bmm");
  };
  for (const auto& [target, row] : rows()) backend.visitors.push_back({target, row.dtypes, visit});
  return backend;
}

}  // namespace

const PluginLibrary& kernel_library() {
  const auto describe = [] { return plugin::Plugin{"executorch", "", create}; };
  static const PluginLibrary library =
      PluginLibrary::from_abi(plugin::detail::PublishedPlugin<decltype(describe)>::abi(), {});
  return library;
}

void call_kernels(Tensors& tensors, const core::Node& node) {
  const Row& row = rows().at(node.op->name);
  const NodeWriter writer(tensors, node);
  if (row.write != nullptr) return row.write(writer);
  writer.method().call(row.kernel, writer.arguments(row.arguments), {writer.output()});
}

}  // namespace ferrule::host::executorch
