#include "core/passes/quantized/dequantized.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/quantization.hpp"
#include "core/operators/notation.hpp"

namespace ferrule::core {
namespace {

constexpr int kLongestWay = 16;

bool holds_bytes(Traced x) { return x.dtype() == DType::kInt8 || x.dtype() == DType::kUInt8; }

/// Whether a parameter varies only along the first dims of the tensor that it is broadcast to.
bool follows_first_dims(Traced parameter, Traced whole) {
  const Shape shape = joined(Shape(whole.rank() - parameter.rank(), 1), parameter.shape());
  const auto rest = std::ranges::mismatch(shape, whole.shape()).in1;
  return std::all_of(rest, shape.end(), [](int64_t size) { return size == 1; });
}

/// What is known of a zero point's numbers.
struct Knowledge {
  bool is_zero = false;
  bool fits = false;
};

Knowledge knowledge_of_constant(const Value& value, DType dtype, bool is_whole) {
  const std::string_view bytes = value.constant ? value.constant->text() : "";
  if (bytes.find_first_not_of('\0') == std::string_view::npos) return {true, true};
  for (int64_t at = 0, count = element_count(value.type.shape); at < count && value.type.dtype != dtype; ++at) {
    const auto number = load_as<double>(value.type.dtype, bytes.data(), at);
    if (!(number >= static_cast<double>(lowest_of(dtype)) && number <= static_cast<double>(highest_of(dtype))) ||
        (!is_whole && number != std::trunc(number)))
      return {};
  }
  return {false, true};
}

Knowledge knowledge_of(Rewriter& graph, Traced zero_points, DType dtype) {
  bool is_whole = false;
  bool has_dtype = false;
  Traced value = zero_points;
  for (int step = 0; step < kLongestWay; ++step) {
    is_whole = is_whole || is_integer(value.dtype());
    has_dtype = has_dtype || value.dtype() == dtype;
    if (graph.is_constant(value)) {
      const Knowledge known = knowledge_of_constant(value.builder().graph()[value], dtype, is_whole);
      return {known.is_zero, known.fits || has_dtype};
    }
    const Node* node = graph.producer_of(value);
    if (node == nullptr || (holds_bytes(value) && !has_dtype && node->op->name == kCast)) break;
    if (node->op->name == "aten.clamp.default") {
      const auto is_within = [&](const Argument& bound) {
        return !std::holds_alternative<None>(bound) && number_of(bound) >= static_cast<double>(lowest_of(dtype)) &&
               number_of(bound) <= static_cast<double>(highest_of(dtype));
      };
      return {false, has_dtype || (is_whole && is_within(node->arguments[1]) && is_within(node->arguments[2]))};
    }
    if (node->op->name != kCast && node->op->traits.movement != Movement::kRearranges) break;
    value = graph.operand(*node, 0);
  }
  return {false, has_dtype};
}

/// The value before casts that change no number of a byte.
Traced before_exact_casts(Rewriter& graph, Traced value) {
  while (const Node* cast = size_of(value.dtype()) == 1 ? nullptr : graph.made_by(value, kCast))
    value = graph.operand(*cast, 0);
  return value;
}

/// The value before any views, and any casts from one float to another.
Traced before_float_casts(Rewriter& graph, Traced value) {
  for (const Node* node = nullptr; (node = graph.producer_of(value)) != nullptr; value = graph.operand(*node, 0)) {
    const bool is_float_cast =
        node->op->name == kCast && is_float(value.dtype()) && is_float(graph.dtype_of(node->first_input()));
    if (!is_float_cast && node->op->name != "aten.view.default") break;
  }
  return value;
}

std::optional<Dequantized> with_zero_points(Rewriter& graph, Dequantized found, Traced zero_points) {
  const Knowledge known = knowledge_of(graph, zero_points, found.integers.dtype());
  if (!known.fits) return {};
  if (!known.is_zero) found.zero_points = before_exact_casts(graph, zero_points);
  return found;
}

/// PT2E's composites, on a matrix.
std::optional<Dequantized> from_composite(Rewriter& graph, const Node& node, bool is_transposed) {
  const Traced integers = graph.operand(node, 0);
  if (!holds_bytes(integers)) return {};
  const auto parameter = [&](size_t position) {
    if (std::holds_alternative<ValueId>(node.arguments[position])) return graph.operand(node, position);
    return integers.builder().tensor_of(node.arguments[position], DType::kFloat32);
  };
  if (node.op->has_parameter("axis") && std::get<int64_t>(node.argument("axis")) != (is_transposed ? 1 : 0)) return {};
  const Dequantized found{integers, parameter(1), {}, is_transposed};
  return std::holds_alternative<None>(node.arguments[2]) ? found : with_zero_points(graph, found, parameter(2));
}

/// A 16-bit float is widened to meet a scale in float32.
Traced before_widening(Rewriter& graph, Traced value) {
  const Node* cast = graph.made_by(value, kCast);
  return cast != nullptr && is_float(graph.dtype_of(cast->first_input())) ? graph.operand(*cast, 0) : value;
}

/// (integers - zero points) * scales, where the subtraction may be missing.
std::optional<Dequantized> from_arithmetic(Rewriter& graph, const Node& product) {
  const Traced centred = graph.operand(product, 0);
  const Traced whole = graph[product.outputs.front()];
  const Node* difference = graph.made_by(before_widening(graph, centred), "aten.sub.Tensor");
  const Traced stored = difference != nullptr ? graph.operand(*difference, 0) : centred;
  const Traced integers = before_exact_casts(graph, stored);
  if (!holds_bytes(integers) || !is_float(stored.dtype()) || integers.shape() != whole.shape()) return {};
  const Dequantized found{integers, graph.operand(product, 1), {}};
  if (!follows_first_dims(graph.operand(product, 1), whole)) return {};
  if (difference == nullptr) return found;
  const Traced zero_points = graph.operand(*difference, 1);
  return follows_first_dims(zero_points, whole) ? with_zero_points(graph, found, zero_points) : std::nullopt;
}

}  // namespace

bool is_fixed(Rewriter& graph, Traced value) {
  for (int step = 0; step < kLongestWay && !graph.is_constant(value); ++step) {
    const Node* node = graph.producer_of(value);
    if (node == nullptr || node->inputs().size() != 1 || node->op->kind == Operator::Kind::kCustom) return false;
    value = graph.operand(*node, 0);
  }
  return graph.is_constant(value);
}

std::optional<Dequantized> as_dequantized(Rewriter& graph, Traced value, bool is_transposed) {
  const Traced source = before_float_casts(graph, value);
  const Node* node = graph.producer_of(source);
  if (node == nullptr) return {};
  const bool is_same_matrix = source.shape() == value.shape() && source.rank() == 2;
  if (node->op->name == "aten.permute.default" && is_same_matrix)
    return as_dequantized(graph, graph.operand(*node, 0), !is_transposed);
  if (is_dequantize(*node)) return is_same_matrix ? from_composite(graph, *node, is_transposed) : std::nullopt;
  if (node->op->name == kCast && is_same_matrix) {
    const Traced integers = graph.operand(*node, 0);
    if (holds_bytes(integers)) return Dequantized{integers, {}, {}, is_transposed};
  }
  return node->op->name == "aten.mul.Tensor" && !is_transposed ? from_arithmetic(graph, *node) : std::nullopt;
}

}  // namespace ferrule::core
