// Attention and rotary embeddings, on their operands as they lie.
#include <algorithm>
#include <array>
#include <cstdint>

#include "spirv/attention_shader.hpp"
#include "spirv/rotary_shader.hpp"
#include "visitors.hpp"

namespace ferrule::vulkan {
namespace {

struct Masking {
  std::optional<Value> bias{};
  std::optional<Value> flags{};
  std::optional<float> fill{};  ///< With one, a flag hides its score. Without, a flag shows it.
  bool is_causal = false;
  bool skips_hidden_keys = false;
};

constexpr int64_t kMostLeadingDims = 4;

/// `Matrices` in attention.comp. Several query heads may share one of the keys or values.
void add_matrices(Parameters& parameters, TensorView view, const TensorView& result) {
  while (view.rank < result.rank) view = view.unsqueezed(0);
  const auto stride = [&](int64_t dim) { return dim < 0 || view.shape[dim] == 1 ? 0 : view.strides[dim]; };
  const int64_t heads = result.rank - 3;
  parameters.vector({stride(heads), stride(heads - 1), stride(heads - 2), stride(heads - 3)})
      .ints({heads < 0 ? 1 : result.shape[heads] / view.shape[heads], stride(heads + 1), stride(heads + 2)})
      .align(4);
}

/// For a dense view: true if each row starts at a multiple of 4, and has its features side by side.
bool lies_in_fours(const TensorView& view) {
  return view.strides[view.rank - 1] == 1 && view.shape[view.rank - 1] % 4 == 0;
}

void add_attention(Step& step, const Node& node, const Masking& masking) {
  constexpr int64_t kMostDepth = 256;
  const Value result = node.output();
  const auto rank = static_cast<int64_t>(result.rank());
  for (const char* name : {"query", "key", "value"}) {
    const Value operand = node.value(name);
    require(is_float(operand.dtype()) && operand.rank() >= 2 && operand.element_count() > 0, "its ", name,
            " must be matrices of floats that are not empty");
    require(operand.size(-1) <= kMostDepth, "its heads may have at most ", kMostDepth, " features");
  }
  require(rank <= kMostLeadingDims + 2, "it takes at most ", kMostLeadingDims + 2, " dims");
  const int64_t queries = result.size(-2);
  const int64_t keys = node.value("key").size(-2);
  const int64_t depth = node.value("key").size(-1);
  const auto take_mask = [&](const std::optional<Value>& mask) {
    if (!mask) return Operand{};
    require(node.value("query").size(-2) == queries && (mask->rank() == 0 || mask->size(-1) <= keys),
            "its mask is larger than the scores");
    return step.take(*mask);
  };
  const std::vector inputs{step.take(node.value("query")), step.take(node.value("key")), step.take(node.value("value")),
                           take_mask(masking.bias), take_mask(masking.flags)};
  // The heads of a query lie together, as the layer behind will want them.
  const Operand output = step.give(result, rank == 4 ? DimOrder{0, 2, 1, 3} : contiguous_order(rank));

  Parameters parameters;
  for (const Operand& input : inputs) add_matrices(parameters, input.view, output.view);
  add_matrices(parameters, output.view, output.view);
  const auto leading = [&](int64_t outwards) { return rank - 3 - outwards < 0 ? 1 : result.size(rank - 3 - outwards); };
  const bool is_safe = !masking.fill && (masking.bias || masking.flags);
  parameters.vector({leading(0), leading(1), leading(2), leading(3)})
      .ints({queries, keys, depth, result.size(-1)})
      .floats({node.number<float>("scale"), masking.fill.value_or(0)})
      .ints({is_safe ? 1 : 0});
  const int64_t together = queries == 1 ? 1 : 4;
  const bool is_in_fours = lies_in_fours(inputs[1].view) && lies_in_fours(inputs[2].view);
  step.add({.shader = attention_shader,
            .constants = {masking.fill ? 1U : 0U, static_cast<uint32_t>(together), is_in_fours ? 1U : 0U,
                          masking.is_causal ? 1U : 0U, masking.skips_hidden_keys ? 1U : 0U},
            .inputs = inputs,
            .result = output,
            .parameters = parameters.ints({team_for(result.size(-1))}),
            .groups = result.element_count() / (queries * result.size(-1)) * divide_up(queries, together),
            .loop_turns = divide_up(keys, kLanes) * (depth + 4 * result.size(-1) + kLanes) + 16 * kLanes});
}

void visit_scaled_dot_product(Step& step, const Node& node) {
  const std::optional<Value> mask = node.optional_value("attn_mask");
  Masking masking{.is_causal = node.flag("is_causal")};
  (mask && mask->dtype() == DType::kBool ? masking.flags : masking.bias) = mask;
  add_attention(step, node, masking);
}

void visit_written_out(Step& step, const Node& node) {
  add_attention(step, node, {node.optional_value("bias"), node.optional_value("hidden"), node.number<float>("fill")});
}

void visit_cache_attention(Step& step, const Node& node) {
  add_attention(step, node, {.flags = node.value("mask"), .skips_hidden_keys = true});
}

void visit_rotary(Step& step, const Node& node) {
  const Value heads = node.value("self");
  const std::vector inputs{step.take(heads), step.take(node.value("cos")), step.take(node.value("sin"))};
  const Operand result = step.give(node.output(), heads.order());
  const int64_t half = heads.size(3) / 2;
  std::vector<TensorView> halves;
  std::vector<int64_t> to_partner;
  for (const Operand& input : inputs) {
    halves.push_back(input.view.broadcast_to(result.view).sliced(3, 0, half));
    to_partner.push_back(half * input.view.strides[3]);
  }
  to_partner.push_back(half * result.view.strides[3]);
  step.add({.shader = rotary_shader,
            .inputs = inputs,
            .result = result,
            .parameters = Parameters().walk(result.view.sliced(3, 0, half), halves).vector(to_partner),
            .groups = divide_up(heads.element_count() / 2, kLanes)});
}

}  // namespace

std::vector<Row> attention_visitors() {
  return {{"aten.scaled_dot_product_attention.default", kGpuFloats, visit_scaled_dot_product},
          {"ferrule.attention.default", kGpuFloats, visit_written_out},
          {"ferrule.cache_attention.default", kGpuFloats, visit_cache_attention},
          {"ferrule.rotary.default", kGpuFloats, visit_rotary}};
}

}  // namespace ferrule::vulkan
