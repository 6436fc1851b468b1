#include "core/formats/pt2/extra_calls.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/operators/table.hpp"

namespace ferrule::core {
namespace {

GenericNode call_of(std::string_view target, const std::vector<Argument>& given, uint32_t debug_handle) {
  const Operator& op = *find_operator(target);
  GenericNode node{.op = &op, .arguments = op.default_arguments(), .debug_handle = debug_handle};
  std::ranges::copy(given, node.arguments.begin());
  return node;
}

bool lacks_count(const GenericNode& node) {
  if (node.op->traits.count == nullptr) return false;
  const size_t position = node.op->position_of(node.op->traits.count);
  return (node.arguments[position] == Argument() || node.arguments[position] == Argument(int64_t{-1})) &&
         std::ranges::count(node.sized_arguments, position, &SizedArgument::position) == 0;
}

/// Appends the first of the two calls that Traits::count describes, and makes the node the second.
void count_first(Translation& out, GenericNode& node, SizeId count) {
  const std::string name = out.graph.origins[node.debug_handle].name;
  GenericNode& first = out.graph.nodes.emplace_back(node);
  first.outputs = {out.new_tensor({name + ".count"}), out.new_tensor({name + ".found"})};
  first.takes_number = false;
  first.is_autocast = false;
  const auto position = static_cast<uint32_t>(node.op->position_of(node.op->traits.count));
  node.arguments[node.op->position_of("found")] = first.outputs[1];
  node.arguments[position] = int64_t{0};
  node.sized_arguments.push_back({position, {count}});
  out.measure(first.outputs[0], out.graph[count].as_symbol().value_or(0), node.debug_handle);
}

/// The export has a symbol of its own for the count, whose bounds make for better examples.
void adopt_bounds(Translation& out, const GenericNode& node, SizeId count) {
  if (node.outputs.empty() || node.outputs[0] == kNoValue) return;
  for (const SizeId size : out.graph[node.outputs[0]].shape) {
    const std::optional<uint32_t> symbol = out.graph[size].as_symbol();
    if (!symbol || out.follows_from_shapes(size)) continue;
    out.graph.symbols[out.graph[count].as_symbol().value_or(0)] = out.graph.symbols[*symbol];
    if (node.op->name == "torchvision.nms.default") out.unbounded_counts.insert(*symbol);
  }
}

bool is_mask(const Translation& out, ValueId index) {
  return index != kNoValue && size_of(out.graph[index].dtype) == 1;
}

/// True for the forms of `self[mask] = values` that need no count: see put_where in core/operators/scattering.cpp.
bool is_plain_masked_write(const Translation& out, const GenericNode& node, const ValueIds& indices) {
  const auto* self = std::get_if<ValueId>(node.arguments.data());
  const auto* values = node.op->has_parameter("values") ? std::get_if<ValueId>(&node.arguments[2]) : nullptr;
  if (self == nullptr || values == nullptr || std::ranges::count(indices, kNoValue) != std::ssize(indices) - 1)
    return false;
  const int64_t dim = std::ranges::find_if(indices, [](ValueId index) { return index != kNoValue; }) - indices.begin();
  const SizeIds& shape = out.graph[*values].shape;
  const int64_t listed =
      std::ssize(shape) - std::ssize(out.graph[*self].shape) + dim + std::ssize(out.graph[indices[dim]].shape) - 1;
  if (listed < 0 || listed >= std::ssize(shape) || (dim == 0 && node.arguments[3] == Argument(false))) return true;
  return out.graph[shape[listed]].is_fixed() && out.graph[shape[listed]].at({}) == 1;
}

/// A mask stands for the indices of its hits, one list for each of its dims.
void replace_masks(Translation& out, GenericNode& node) {
  auto* indices = std::get_if<ValueIds>(&node.arguments[1]);
  const auto is_a_mask = [&](ValueId index) { return is_mask(out, index) && !out.graph[index].shape.empty(); };
  if (indices == nullptr || std::ranges::none_of(*indices, is_a_mask) || is_plain_masked_write(out, node, *indices))
    return;
  for (const ValueId index : std::exchange(*indices, {})) {
    if (!is_a_mask(index)) {
      indices->push_back(index);
      continue;
    }
    GenericNode hits = call_of("aten.nonzero_numpy.default", {index}, node.debug_handle);
    const SizeId count = out.new_symbol();
    count_first(out, hits, count);
    adopt_bounds(out, node, count);
    for (size_t dim = 0; dim < out.graph[index].shape.size(); ++dim) {
      indices->push_back(hits.outputs.emplace_back(
          out.new_tensor({out.graph[index].name + ".hits", DType::kInt64, {count}, {count}, true})));
    }
    out.graph.nodes.push_back(std::move(hits));
  }
}

ValueId random_state_of(Translation& out) {
  std::vector<GenericWeight>& weights = out.graph.weights;
  if (weights.empty() || weights.back().path != kRandomState) {
    const std::string name(kRandomState);
    weights.push_back(
        {out.new_tensor({name}), name, {{DType::kInt64, {2}}, Buffer::copy_of(std::array<std::byte, 16>{})}});
  }
  return weights.back().tensor;
}

}  // namespace

void append_call(Translation& translation, GenericNode node) {
  if (node.op->name == "aten.index.Tensor" || node.op->name == "aten.index_put.default")
    replace_masks(translation, node);
  if (lacks_count(node)) {
    const SizeId count = translation.new_symbol();
    count_first(translation, node, count);
    adopt_bounds(translation, node, count);
  }
  if (!node.op->traits.is_random) return translation.graph.nodes.push_back(std::move(node));
  const ValueId state = random_state_of(translation);
  node.arguments[node.op->position_of("state")] = state;
  GenericNode advance = call_of("aten.add.Tensor", {state, int64_t{1}}, node.debug_handle);
  advance.written = state;
  advance.outputs = {translation.new_tensor({std::string(kRandomState)})};
  translation.graph.nodes.push_back(std::move(node));
  translation.graph.nodes.push_back(std::move(advance));
}

}  // namespace ferrule::core
