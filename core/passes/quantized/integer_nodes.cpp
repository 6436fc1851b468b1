#include "core/passes/quantized/integer_nodes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/graph/quantization.hpp"
#include "core/graph/uses.hpp"
#include "core/operators/normalization.hpp"
#include "core/passes/quantized/integer_sums.hpp"

namespace ferrule::core {
namespace {

/// A node to offer, and why it must not be formed, if so.
struct Offer {
  Node node;
  std::string objection{};
};

class Matcher {
 public:
  Matcher(Graph& graph, const IntegerNodeTaker& is_taken, const Evaluator& evaluate)
      : graph_(graph), is_taken_(is_taken), evaluate_(evaluate), uses_(graph) {}

  void run() {
    std::map<size_t, Node> replacements;
    for (size_t index = 0, count = graph_.nodes.size(); index < count; ++index) {
      if (std::optional<Node> node = taken_form_of(graph_.nodes[index])) replacements.emplace(index, std::move(*node));
    }
    for (auto& [index, node] : replacements) graph_.nodes[index] = std::move(node);
  }

 private:
  /// The integers that the value was dequantized from.
  std::optional<ValueId> integers_of(ValueId real) const {
    const Node* source = uses_.producing_node(real);
    if (source == nullptr || !is_dequantize(*source)) return {};
    const ValueId stored = source->first_input();
    const std::optional<Quantization> read_as = quantization_of(graph_, *source);
    const std::optional<Quantization>& label = graph_[stored].quantization;
    return read_as && label && label->means_the_same_as(*read_as) ? std::optional(stored) : std::nullopt;
  }

  /// Whether the value is quantized as activations are.
  bool is_activation(ValueId id) const {
    const Value& value = graph_[id];
    return value.quantization && value.quantization->axis < 0 && size_of(value.type.dtype) <= 2;
  }

  /// `last` ends the pattern: a quantize, or an operator whose result is no float.
  std::optional<Node> taken_form_of(const Node& last) {
    const ValueId result = last.outputs.front();
    if (last.op->name != kQuantize) {
      const bool ends_pattern = !is_float(graph_[result].type.dtype) && !is_quantize(last) && last.op->name != kCast;
      return ends_pattern ? if_taken(integer_node(last, result)) : std::nullopt;
    }
    const ValueId real = last.first_input();
    const Node* source = uses_.producing_node(real);
    if (source == nullptr || !is_activation(result)) return {};
    if (is_dequantize(*source)) {
      // A change of scale alone is a clamp that clamps nothing.
      constexpr double kInfinity = std::numeric_limits<double>::infinity();
      return if_taken(integer_node(
          {find_operator("aten.clamp.default"), {real, -kInfinity, kInfinity}, {result}, last.debug_handle}, result));
    }
    // If others need the floats, the operator would run twice.
    if (uses_.count_of(real) > 1) return {};
    std::optional<Node> node = if_taken(integer_node(*source, result));
    if (!node) node = if_taken(lookup_node(last));
    if (node) graph_[result].name = graph_[real].name;
    return node;
  }

  std::optional<Node> if_taken(const std::optional<Offer>& offer) {
    if (!offer) return {};
    graph_.nodes.push_back(offer->node);
    const bool is_taken = is_taken_(graph_.nodes.size() - 1, offer->objection) && offer->objection.empty();
    graph_.nodes.pop_back();
    return is_taken ? std::optional(offer->node) : std::nullopt;
  }

  std::optional<Offer> integer_node(Node node, ValueId result) {
    if (node.op->kind == Operator::Kind::kCustom || node.op->only_picks_elements()) return {};
    const std::optional<Product> layer = layer_of(node);
    const Argument bias = layer && layer->bias ? std::exchange(node.arguments[*layer->bias], None{}) : None{};
    bool fits = true;
    bool varies = false;
    for_each_input(node, [&](ValueId& input) {
      if (graph_[input].type.dtype == DType::kBool) return;
      // Quantizers leave the parameters of a batch norm in floats.
      if (node.op->name == kBatchNorm && &input != std::get_if<ValueId>(node.arguments.data())) {
        fits = fits && graph_[input].constant && graph_[input].type.dtype == DType::kFloat32;
        return;
      }
      const bool is_weight = layer && &input == std::get_if<ValueId>(&node.arguments[layer->weight]);
      const std::optional<ValueId> stored = integers_of(input);
      input = stored.value_or(input);
      const Value& value = graph_[input];
      const bool is_by_output = is_weight && value.quantization && value.quantization->axis == layer->output_axis;
      fits = fits && stored && (is_activation(input) || (is_by_output && size_of(value.type.dtype) <= 2));
      varies = varies || !value.constant;
    });
    if (!fits || !varies) return {};
    node.outputs = {result};
    node.is_quantized = true;
    Offer offer{std::move(node)};
    if (const auto* real = std::get_if<ValueId>(&bias); real != nullptr && layer)
      offer.objection = add_bias(offer.node, *layer, *real);
    if (offer.objection.empty()) offer.objection = overflow_of(graph_, offer.node);
    return offer;
  }

  /// Gives the node its bias in int32, at the scale of its sums. Returns the reason if that cannot be done.
  std::string add_bias(Node& node, const Product& layer, ValueId real) {
    const Value& given = graph_[integers_of(real).value_or(real)];
    const auto& input_label = graph_[std::get<ValueId>(node.arguments[layer.input])].quantization;
    const auto& weight_label = graph_[std::get<ValueId>(node.arguments[layer.weight])].quantization;
    const auto& result_label = graph_[node.outputs.front()].quantization;
    if (!given.constant || !input_label || !weight_label || !result_label || !layer.bias)
      return "its bias must be a constant";
    const Quantization from = given.quantization.value_or(Quantization{-1, {1}, {0}});
    const Tensor bias = Tensor::allocate({DType::kInt32, given.type.shape});
    Quantization to{weight_label->axis < 0 ? -1 : 0, {}, {}, INT32_MIN, INT32_MAX};
    for (int64_t channel = 0; channel < bias.type.shape.front(); ++channel) {
      // The groups of a transposed convolution share the weight's scales.
      const auto of_channel = [&](const auto& list) { return list[channel % std::ssize(list)]; };
      const double scale = input_label->scale() * of_channel(weight_label->scales);
      // PyTorch keeps this same product in float32, which must not move a large bias.
      const double ratio = of_channel(from.scales) / scale;
      const double exact = (load_as<double>(given.type.dtype, given.constant->data(), channel) -
                            static_cast<double>(of_channel(from.zero_points))) *
                           (std::abs(ratio - 1) < 1e-6 ? 1 : ratio);
      const double stored = std::nearbyint(exact);
      if (!(std::abs(stored) <= INT32_MAX) || !std::isnormal(static_cast<float>(scale)))
        return "its bias overflows int32 at the scale of its sums";
      // The other half of the one step that a node may be off is for the backend's own rounding.
      if (const double steps = std::abs(stored - exact) * scale / result_label->scale(); steps > 0.5)
        return fmt::format("rounding its bias to the scale of its sums moves the result by {:.1f} steps", steps);
      store_as(DType::kInt32, bias.buffer.mutable_data(), channel, stored);
      if (channel == 0 || to.axis == 0) to.scales.push_back(scale);
    }
    to.zero_points.resize(to.scales.size());
    const ValueId id = graph_.add_constant(given.name + ".int32", bias);
    graph_[id].quantization = std::move(to);
    node.arguments[*layer.bias] = id;
    return "";
  }

  /// The nodes, from one dequantize on, that compute the quantize's input element by element. Empty if there are none.
  std::set<size_t> function_before(const Node& quantize) const {
    constexpr size_t kMostNodes = 32;
    std::set<size_t> nodes;
    std::set<ValueId> sources;
    for (ValueIds open = quantize.inputs(); !open.empty() && nodes.size() <= kMostNodes;) {
      const Value& value = graph_[open.back()];
      const ValueId id = open.back();
      open.pop_back();
      if (value.constant && element_count(value.type.shape) == 1) continue;
      const std::optional<size_t> producer = uses_.producer_of(id);
      if (!producer || value.type.shape != graph_[quantize.outputs.front()].type.shape) return {};
      const Node* node = &graph_.nodes[*producer];
      if (!nodes.insert(*producer).second) continue;
      if (const std::optional<ValueId> stored = integers_of(id); stored && is_activation(*stored)) {
        sources.insert(*stored);
      } else if (node->op->traits.is_elementwise) {
        std::ranges::copy(node->inputs(), std::back_inserter(open));
      } else {
        return {};
      }
    }
    return sources.size() == 1 && nodes.size() <= kMostNodes ? nodes : std::set<size_t>();
  }

  /// Any function of one quantized element is a table, which is found by running the function on every integer.
  std::optional<Offer> lookup_node(const Node& quantize) {
    const std::set<size_t> function = evaluate_ ? function_before(quantize) : std::set<size_t>();
    if (function.empty()) return {};
    const auto is_source = [&](size_t index) { return is_dequantize(graph_.nodes[index]); };
    const ValueId input = graph_.nodes[*std::ranges::find_if(function, is_source)].first_input();
    if (graph_[input].constant) return {};

    const DType dtype = graph_[input].type.dtype;
    const Tensor all = Tensor::allocate({dtype, {highest_of(dtype) - lowest_of(dtype) + 1}});
    for (int64_t index = 0; index < all.type.shape.front(); ++index)
      store_as(dtype, all.buffer.mutable_data(), index, lowest_of(dtype) + index);
    Graph table;
    table.origins.add({});
    Builder builder(table, 0, "table");
    std::unordered_map<ValueId, ValueId> copies{{input, builder.constant(all)}};
    const auto copy = [&](Node node) {
      for_each_input(node, [&](ValueId& id) {
        const Value& value = graph_[id];
        id = value.constant ? builder.constant({{value.type.dtype, {}}, *value.constant}) : copies.at(id);
      });
      return copies[node.outputs.front()] = builder.call(*node.op, node.arguments).front();
    };
    for (const size_t index : function) copy(graph_.nodes[index]);
    table.outputs = {copy(quantize)};

    const Node& last = graph_.nodes[*function.rbegin()];
    const ValueId entries = graph_.add_constant(graph_.name_of(last) + ".table", evaluate_(table).front());
    return Offer{{find_operator(kLookup), {input, entries}, quantize.outputs, last.debug_handle}};
  }

  Graph& graph_;
  const IntegerNodeTaker& is_taken_;
  const Evaluator& evaluate_;
  Uses uses_;
};

Traced dequantized(Traced stored, const Quantization& label) {
  if (label.axis < 0)
    return stored.call(kDequantize, {label.scale(), label.zero_point(), label.minimum, label.maximum, stored.dtype()});
  Builder& builder = stored.builder();
  const Traced scales = builder.constant(
      {{DType::kFloat64, {std::ssize(label.scales)}}, Buffer::copy_of(std::as_bytes(std::span(label.scales)))});
  return stored.call(kDequantizePerChannel, {scales, builder.indices(label.zero_points), int64_t{label.axis},
                                             label.minimum, label.maximum, stored.dtype()});
}

}  // namespace

void form_integer_nodes(Graph& graph, const IntegerNodeTaker& is_taken, const Evaluator& evaluate) {
  Matcher(graph, is_taken, evaluate).run();
}

Traced call_in_floats(Builder& builder, Node node, const Value& result) {
  for_each_input(node, [&](ValueId& input) {
    if (const auto& label = builder.graph()[input].quantization) input = dequantized(builder[input], *label);
  });
  const Traced real = builder[builder.call(*node.op, std::move(node.arguments)).front()];
  const std::optional<Quantization>& label = result.quantization;
  if (!label) return real;
  return real.call(kQuantize, {label->scale(), label->zero_point(), label->minimum, label->maximum, result.type.dtype});
}

}  // namespace ferrule::core
