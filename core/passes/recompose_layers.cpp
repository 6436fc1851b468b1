// Runs of views, and the linear layers and norms that a decomposition or a model's author spelled out.
#include <cmath>

#include "core/graph/quantization.hpp"
#include "core/operators/normalization.hpp"
#include "core/operators/notation.hpp"
#include "core/operators/promotion.hpp"
#include "core/passes/passes.hpp"
#include "core/passes/rewriter.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kLinearLayer = "aten.linear.default";
constexpr std::string_view kLayerNorm = "aten.layer_norm.default";
constexpr std::string_view kRmsNorm = "aten.rms_norm.default";

std::optional<Traced> merged(Rewriter& graph, const Node& node) {
  const bool is_view = node.op->name == "aten.view.default";
  if (!is_view && node.op->name != "aten.permute.default") return {};
  const Node* inner = graph.made_by(graph.operand(node, 0), node.op->name);
  if (inner == nullptr) return {};
  Ints numbers = std::get<Ints>(node.arguments[1]);
  if (is_view) return graph.operand(*inner, 0).view(numbers);
  for (int64_t& dim : numbers) dim = std::get<Ints>(inner->arguments[1])[dim];
  return graph.operand(*inner, 0).permute(numbers);
}

/// The constant [columns, depth] that the right side of a product is the transpose of, once or repeated for a batch.
std::optional<Traced> weight_behind(Rewriter& graph, Traced right) {
  const std::optional<Traced> matrix = repeated_matrix(graph, right);
  const Node* transpose = matrix ? graph.made_by(*matrix, "aten.permute.default") : nullptr;
  if (transpose == nullptr || !graph.is_constant(graph.operand(*transpose, 0))) return {};
  return graph.operand(*transpose, 0);
}

std::optional<Traced> linear_from_product(Rewriter& graph, const Node& node) {
  const bool has_bias = node.op->name == "aten.addmm.default";
  if (!has_bias && node.op->name != "aten.mm.default" && node.op->name != "aten.bmm.default") return {};
  const std::optional<Traced> weight = weight_behind(graph, graph.operand(node, has_bias ? 2 : 1));
  if (!weight) return {};
  return graph.operand(node, has_bias ? 1 : 0).call(kLinearLayer, {*weight, has_bias ? node.arguments[0] : None{}});
}

/// Moves a view that keeps the last dim from behind a linear layer to before it, where it undoes another.
std::optional<Traced> linear_without_views(Rewriter& graph, const Node& node, std::string_view target) {
  if (node.op->name != "aten.view.default") return {};
  const Node* linear = graph.made_only_for_this(graph.operand(node, 0), target);
  if (linear == nullptr) return {};
  const Traced input = graph.operand(*linear, 0);
  Shape shape = graph[node.outputs.front()].shape();
  if (graph.made_by(input, "aten.view.default") == nullptr || shape.empty() ||
      shape.back() != graph.operand(*linear, 1).size(0))
    return {};
  shape.back() = input.size(-1);
  graph.attribute_to(*linear);
  return graph.before_views(input).view(shape).call(target, {linear->arguments.begin() + 1, linear->arguments.end()});
}

/// Makes a constant list that is added to a linear layer its bias, or one that multiplies an RMS norm its weight.
std::optional<Traced> with_parameter(Rewriter& graph, const Node& node, std::string_view combination,
                                     std::string_view target) {
  for (size_t side = 0; side < 2 && node.op->name == combination; ++side) {
    const Traced result = graph.operand(node, side);
    const Traced list = graph.operand(node, 1 - side);
    const Node* layer = graph.made_only_for_this(result, target);
    if (layer == nullptr || !std::holds_alternative<None>(layer->arguments[2]) || !graph.is_constant(list) ||
        list.shape() != Shape{result.size(-1)} ||
        (target == kRmsNorm && std::get<Ints>(layer->arguments[1]).size() > 1))
      continue;
    std::vector<Argument> arguments = layer->arguments;
    arguments[2] = list;
    graph.attribute_to(*layer);
    return result.builder().call(target, std::move(arguments));
  }
  return {};
}

/// x * rsqrt(mean(x * x) + eps), over the last dim.
std::optional<Traced> rms_norm_from_parts(Rewriter& graph, const Node& node) {
  for (size_t side = 0; side < 2 && node.op->name == "aten.mul.Tensor"; ++side) {
    const Traced x = graph.operand(node, side);
    if (x.dtype() != DType::kFloat32 && !is_16_bit_float(x.dtype())) return {};
    const auto source_of = [&](const Node* user, size_t position, std::string_view target) -> const Node* {
      if (user == nullptr) return nullptr;
      const Traced value = graph.operand(*user, position);
      return graph.made_by(graph.before_cast(value, x.dtype()).value_or(value), target);
    };
    const Node* root = source_of(&node, 1 - side, "aten.rsqrt.default");
    const Node* sum = source_of(root, 0, "aten.add.Tensor");
    const Node* mean = source_of(sum, 0, "aten.mean.dim");
    const Node* square = source_of(mean, 0, "aten.mul.Tensor");
    if (square == nullptr || square->inputs() != ValueIds{x, x} ||
        std::get<Ints>(mean->argument("dim")) != Ints{x.rank() - 1} || !std::get<bool>(mean->argument("keepdim")))
      continue;
    if (const std::optional<double> epsilon = graph.number_in(graph.operand(*sum, 1)))
      return x.call(kRmsNorm, {Ints{x.size(-1)}, None{}, *epsilon});
  }
  return {};
}

/// A norm of 16-bit floats works in float32 anyway, so it needs no casts around it.
std::optional<Traced> norm_without_casts(Rewriter& graph, const Node& node) {
  const DType dtype = graph.dtype_of(node.outputs.front());
  if (node.op->name != kCast || !is_16_bit_float(dtype)) return {};
  const Node* norm = graph.made_only_for_this(node.first_input(), kRmsNorm);
  if (norm == nullptr) norm = graph.made_only_for_this(node.first_input(), kLayerNorm);
  if (norm == nullptr || norm->inputs().size() > 1) return {};
  const std::optional<Traced> x = graph.before_cast(graph.operand(*norm, 0), dtype);
  if (!x) return {};
  graph.attribute_to(*norm);
  return x->call(norm->op->name, {norm->arguments.begin() + 1, norm->arguments.end()});
}

/// Whether the value is a constant with a finite number for each channel of the image.
bool is_by_channel(Rewriter& graph, Traced list, Traced image) {
  Shape shape(image.rank(), 1);
  shape[1] = image.size(1);
  if (!graph.is_constant(list) || shape[1] < 2 || joined(Shape(image.rank() - list.rank(), 1), list.shape()) != shape)
    return false;
  const std::byte* numbers = list.builder().graph()[list].constant.value_or(Buffer()).data();
  for (int64_t at = 0; at < shape[1]; ++at) {
    if (!std::isfinite(load_as<float>(list.dtype(), numbers, at))) return false;
  }
  return true;
}

/// convolution * scale + shift, as in FrozenBatchNorm2d, becomes a batch norm, which then moves into the weights.
std::optional<Traced> batch_norm_from_parts(Rewriter& graph, const Node& node) {
  if (node.op->name != "aten.add.Tensor" || graph.dtype_of(node.outputs.front()) != DType::kFloat32) return {};
  const Node* product = graph.made_only_for_this(node.first_input(), "aten.mul.Tensor");
  const Node* layer =
      product != nullptr ? graph.made_only_for_this(product->first_input(), "aten.convolution.default") : nullptr;
  if (layer == nullptr) return {};
  const ValueIds inputs = layer->inputs();
  const Traced image = graph.operand(*product, 0);
  const Traced scale = graph.operand(*product, 1);
  const Traced shift = graph.operand(node, 1);
  if (!std::all_of(inputs.begin() + 1, inputs.end(), [&](ValueId id) { return graph.is_constant(id); }) ||
      graph[node.outputs.front()].shape() != image.shape() || !is_by_channel(graph, scale, image) ||
      !is_by_channel(graph, shift, image))
    return {};
  const auto list = [&](const std::optional<Traced>& source, float number) {
    Tensor numbers = Tensor::allocate({DType::kFloat32, {image.size(1)}});
    std::fill_n(reinterpret_cast<float*>(numbers.buffer.mutable_data()), image.size(1), number);
    if (source) numbers.buffer = image.builder().graph()[*source].constant.value_or(Buffer());
    return image.builder().constant(std::move(numbers));
  };
  return image.call(kBatchNorm, {list(scale, 0), list(shift, 0), list({}, 0), list({}, 1), false, 0.0, 0.0});
}

}  // namespace

void merge_views(Graph& graph) { Rewriter::sweep(graph, merged); }

void recompose_linear_layers(Graph& graph) {
  Rewriter::sweep(graph, [](Rewriter& rewriter, const Node& node) {
    std::optional<Traced> result = linear_from_product(rewriter, node);
    for (const std::string_view target : {kLinearLayer, kQuantizedLinear}) {
      if (!result) result = linear_without_views(rewriter, node, target);
      if (!result) result = with_parameter(rewriter, node, "aten.add.Tensor", target);
    }
    return result;
  });
}

void recompose_norms(Graph& graph) {
  Rewriter::sweep(graph, [](Rewriter& rewriter, const Node& node) {
    std::optional<Traced> result = rms_norm_from_parts(rewriter, node);
    if (!result) result = norm_without_casts(rewriter, node);
    if (!result) result = batch_norm_from_parts(rewriter, node);
    return result ? result : with_parameter(rewriter, node, "aten.mul.Tensor", kRmsNorm);
  });
}

}  // namespace ferrule::core
