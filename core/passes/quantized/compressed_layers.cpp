// Finds linear layers and embeddings whose weights are dequantized as the model runs, which folding would turn into
// floats for good.
#include <algorithm>

#include "core/graph/quantization.hpp"
#include "core/operators/notation.hpp"
#include "core/passes/passes.hpp"
#include "core/passes/quantized/dequantized.hpp"

namespace ferrule::core {
namespace {

/// The places of ferrule.quantized_linear's arguments.
enum Place : uint8_t { kInput, kWeight, kBias, kScales, kZeroPoints, kInputScales, kInputZeroPoints, kDType };

/// Constant weights, as the composite takes them.
struct CompressedWeights {
  Traced integers;
  Traced scales;
  std::optional<Traced> zero_points;
};

Argument or_none(const std::optional<Traced>& tensor) { return tensor ? Argument(*tensor) : None{}; }

int64_t count_of(const std::optional<Traced>& tensor) { return tensor ? element_count(tensor->shape()) : 1; }

Traced without_float64(Traced x) { return x.dtype() == DType::kFloat64 ? x.to(DType::kFloat32) : x; }

/// `matrix` is [columns, depth] or, if transposed, the other way round.
std::optional<CompressedWeights> weights_of(Rewriter& graph, Traced matrix, bool is_transposed) {
  if (matrix.rank() != 2 || matrix.is_empty() || matrix.dtype() == DType::kFloat64) return {};
  const std::optional<Dequantized> found = as_dequantized(graph, matrix, is_transposed);
  if (!found) return {};
  const auto is_known = [&](const std::optional<Traced>& part) { return !part || is_fixed(graph, *part); };
  const int64_t columns = matrix.size(is_transposed ? 1 : 0);
  const int64_t depth = matrix.size(is_transposed ? 0 : 1);
  const int64_t count = std::max({count_of(found->scales), count_of(found->zero_points), columns});
  const auto fits = [&](const std::optional<Traced>& part) { return count_of(part) == 1 || count_of(part) == count; };
  if (!is_known(found->integers) || !is_known(found->scales) || !is_known(found->zero_points) || count % columns != 0 ||
      depth % (count / columns) != 0 || !fits(found->scales) || !fits(found->zero_points))
    return {};

  Builder& builder = matrix.builder();
  const auto by_group = [&](Traced part) { return flat(part).expand({count}).view({columns, -1}); };
  const bool is_unsigned = found->integers.dtype() == DType::kUInt8;
  const auto as_int8 = [&](Traced x) { return (is_unsigned ? x.to(DType::kFloat32) - 128 : x).to(DType::kInt8); };
  Traced integers = graph.before_views(found->integers);
  const Node* transpose = found->is_transposed ? graph.made_by(found->integers, "aten.permute.default") : nullptr;
  if (found->is_transposed)
    integers = transpose != nullptr ? graph.operand(*transpose, 0) : found->integers.transpose(0, 1);
  const Node* unpack = integers.shape() == Shape{columns, depth} ? graph.made_by(integers, kUnpackInt4) : nullptr;
  CompressedWeights weights{
      unpack != nullptr ? graph.operand(*unpack, 0) : as_int8(integers.view({columns, depth})),
      by_group(found->scales ? without_float64(*found->scales) : builder.tensor_of(1, DType::kFloat32)),
      {}};
  if (found->zero_points || is_unsigned)
    weights.zero_points = by_group(as_int8(found->zero_points.value_or(builder.tensor_of(0, DType::kUInt8))));
  return weights;
}

/// Such a layer is left to become an integer node.
bool is_quantized_ahead(Rewriter& graph, Traced input) {
  const Node* node = graph.producer_of(input);
  while (node != nullptr && node->op->only_picks_elements()) node = graph.producer_of(node->first_input());
  return node != nullptr && is_dequantize(*node);
}

Traced layer_on(Rewriter& graph, Traced input, const CompressedWeights& weights, const Argument& bias) {
  std::vector<Argument> arguments{input,  weights.integers, bias,         weights.scales, or_none(weights.zero_points),
                                  None{}, None{},           input.dtype()};
  const std::optional<Dequantized> found = as_dequantized(graph, input);
  const auto is_by_row = [&](const std::optional<Traced>& part) {
    return count_of(part) == 1 || count_of(part) * input.size(-1) == element_count(input.shape());
  };
  if (found && !found->is_transposed && is_by_row(found->scales) && is_by_row(found->zero_points)) {
    const Traced integers = graph.before_views(found->integers).view(input.shape());
    arguments[kInput] = integers;
    if (found->scales) arguments[kInputScales] = flat(without_float64(graph.before_views(*found->scales)));
    if (found->zero_points)
      arguments[kInputZeroPoints] = flat(graph.before_views(*found->zero_points)).to(integers.dtype());
  }
  return input.builder().call(kQuantizedLinear, std::move(arguments));
}

std::optional<Traced> from_float_product(Rewriter& graph, const Node& node) {
  const std::optional<Product>& product = node.op->traits.product;
  if (!product || node.op->name == kQuantizedLinear || node.op->has_parameter("transposed")) return {};
  const Traced input = graph.operand(node, product->input);
  if (!is_float(input.dtype()) || input.is_empty() || is_quantized_ahead(graph, input)) return {};
  const std::optional<Traced> matrix = repeated_matrix(graph, graph.operand(node, product->weight));
  const auto weights = matrix ? weights_of(graph, *matrix, product->output_axis != 0) : std::nullopt;
  if (!weights) return {};
  return layer_on(graph, input, *weights, product->bias ? node.arguments[*product->bias] : None{});
}

/// On a CPU with VNNI, torchao writes (input + 128) x weight - 128 * the weight's sums. Returns the input.
std::optional<Traced> input_before_shift(Rewriter& graph, Traced shifted, Traced right, Traced correction) {
  const auto operand_of = [&](std::optional<Traced> value, std::string_view target,
                              std::optional<double> number = {}) -> std::optional<Traced> {
    const Node* node = value ? graph.made_by(*value, target) : nullptr;
    if (node == nullptr) return {};
    const Value* other = number ? &shifted.builder().graph()[graph.operand(*node, 1)] : nullptr;
    if (other != nullptr && (!other->constant || !other->type.shape.empty() ||
                             load_as<double>(other->type.dtype, other->constant->data(), 0) != number))
      return {};
    return graph.operand(*node, 0);
  };
  const auto input = operand_of(operand_of(operand_of(shifted, kCast), "aten.add.Tensor", 128), kCast);
  const auto sums = operand_of(correction, "aten.mul.Tensor", 128);
  const auto summed = operand_of(operand_of(sums, "aten.sum.dim_IntList"), kCast);
  const auto weight = operand_of(right, kCast);
  if (!input || !sums || !summed || !weight || shifted.dtype() != DType::kUInt8 || input->dtype() != DType::kInt8 ||
      input->shape() != shifted.shape() || *summed != ValueId{*weight} || sums->shape() != Shape{1, right.size(1)} ||
      std::get<Ints>(graph.producer_of(*sums)->argument("dim")) != Ints{0})
    return {};
  return input;
}

/// A product of bytes in int32, as `_int_mm` gives it, that is cast to floats.
std::optional<Traced> from_integer_product(Rewriter& graph, const Node& node) {
  const DType dtype = graph.dtype_of(node.outputs.front());
  if (node.op->name != kCast || !is_float(dtype) || dtype == DType::kFloat64 ||
      graph.dtype_of(node.first_input()) != DType::kInt32)
    return {};
  const Node* difference = graph.made_by(node.first_input(), "aten.sub.Tensor");
  const Node* product = graph.made_by((difference != nullptr ? *difference : node).first_input(), "aten.mm.default");
  const Node* widening = product != nullptr ? graph.made_by(product->first_input(), kCast) : nullptr;
  if (widening == nullptr) return {};
  const Traced right = graph.operand(*product, 1);
  std::optional<Traced> input = graph.operand(*widening, 0);
  if (difference != nullptr) input = input_before_shift(graph, *input, right, graph.operand(*difference, 1));
  const std::optional<CompressedWeights> weights = weights_of(graph, right, true);
  if (!input || !weights || input->is_empty() || (input->dtype() != DType::kInt8 && input->dtype() != DType::kUInt8))
    return {};
  graph.attribute_to(*product);
  return input->call(kQuantizedLinear, {weights->integers, None{}, weights->scales, or_none(weights->zero_points),
                                        None{}, None{}, dtype});
}

/// Looks the integers up, and dequantizes only those rows.
std::optional<Traced> from_embedding(Rewriter& graph, const Node& node) {
  const bool selects = node.op->name == "aten.index_select.default" && std::get<int64_t>(node.argument("dim")) == 0;
  if (!selects && node.op->name != "aten.embedding.default") return {};
  const Traced table = graph.operand(node, 0);
  const Traced indices = graph.operand(node, selects ? 2 : 1);
  // With one scale, the rows of the integers are looked up anyway.
  if (!is_float(table.dtype()) || indices.is_empty() || graph.made_by(table, kDequantize) != nullptr) return {};
  const std::optional<CompressedWeights> weights = weights_of(graph, table, false);
  if (!weights) return {};
  const auto rows_of = [&](Traced part) { return part.call("aten.embedding.default", {indices}); };
  Traced rows = rows_of(weights->integers);
  if (rows.dtype() == DType::kUInt8) rows = rows.call(kUnpackInt4);
  rows = rows.view(joined(indices.shape(), {weights->scales.size(1), -1})).to(DType::kFloat32);
  if (weights->zero_points) rows = rows - rows_of(*weights->zero_points).unsqueeze(-1).to(DType::kFloat32);
  rows = rows * rows_of(weights->scales).unsqueeze(-1).to(DType::kFloat32);
  return rows.to(table.dtype()).view(graph[node.outputs.front()].shape());
}

/// Takes in a factor for each column or for each row, and a cast between them.
std::optional<Traced> with_factor(Rewriter& graph, const Node& node) {
  const bool is_cast = node.op->name == kCast;
  const Node* layer = is_cast || node.op->name == "aten.mul.Tensor"
                          ? graph.made_only_for_this(node.first_input(), kQuantizedLinear)
                          : nullptr;
  if (layer == nullptr || !std::holds_alternative<None>(layer->arguments[kBias])) return {};
  const Traced result = graph.operand(node, 0);
  const bool has_integer_input = is_integer(graph.dtype_of(layer->first_input()));
  std::vector<Argument> arguments = layer->arguments;
  if (is_cast) {
    const DType dtype = graph.dtype_of(node.outputs.front());
    if (!has_integer_input || !is_float(dtype) || dtype == DType::kFloat64) return {};
    arguments[kDType] = dtype;
  } else if (const Traced factor = graph.operand(node, 1); graph.is_constant(factor)) {
    if (factor.shape() != Shape{result.size(-1)} && (count_of(factor) != 1 || factor.rank() > result.rank())) return {};
    arguments[kScales] = graph.operand(*layer, kScales).widened() * flat(factor).unsqueeze(1).widened();
  } else {
    const Shape column = joined(sizes_of(result, 0, result.rank() - 1), {1});
    if (!has_integer_input || !std::holds_alternative<None>(arguments[kInputScales]) ||
        (factor.shape() != column && count_of(factor) != 1))
      return {};
    arguments[kInputScales] = flat(graph.before_views(factor));
  }
  graph.attribute_to(*layer);
  return result.builder().call(kQuantizedLinear, std::move(arguments));
}

bool has_constant_bytes(const Graph& graph) {
  return std::ranges::any_of(graph.values, [](const Value& value) {
    return value.constant && is_integer(value.type.dtype) && size_of(value.type.dtype) == 1;
  });
}

}  // namespace

void recompose_compressed_layers(Graph& graph) {
  if (!has_constant_bytes(graph)) return;
  merge_views(graph);
  Rewriter::sweep(graph, [](Rewriter& rewriter, const Node& node) {
    std::optional<Traced> result = from_float_product(rewriter, node);
    if (!result) result = from_integer_product(rewriter, node);
    return result ? result : from_embedding(rewriter, node);
  });
}

void complete_compressed_layers(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return node.op->name == kQuantizedLinear; })) return;
  Rewriter::sweep(graph, with_factor);
  recompose_linear_layers(graph);
  // Each of the layers that share an input has quantized it for itself.
  merge_views(graph);
  merge_repeats(graph);
}

}  // namespace ferrule::core
