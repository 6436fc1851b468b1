// Attention, on queries, keys and values as they lie.
#include "kernels/simd/attention.hpp"

#include "float_step.hpp"

namespace ferrule::cpu {
namespace {

/// One matrix of the operand for each of the result's. Query heads may share one of the keys or values.
simd::Attention::Matrices matrices_of(TensorView operand, TensorView result) {
  while (operand.rank < result.rank) operand = operand.unsqueezed(0);
  const auto stride = [&](int64_t dim) { return operand.shape[dim] == 1 ? 0 : operand.strides[dim]; };
  simd::Attention::Matrices matrices{{}, stride(result.rank - 2), stride(result.rank - 1)};
  result.rank -= 2;
  for_each_index(result, [&](const kernels::Index& index) {
    int64_t& start = matrices.starts.emplace_back();
    for (int64_t dim = 0; dim < result.rank; ++dim)
      start += index[dim] / (result.shape[dim] / operand.shape[dim]) * operand.strides[dim];
  });
  return matrices;
}

struct Masking {
  std::optional<Value> bias;
  std::optional<Value> flags;
  std::optional<float> fill;
  bool is_causal;
  bool is_safe;
};

void run_attention(Visit& visit, const Node& node, const Masking& masking) {
  const Value result = node.output();
  for (const char* name : {"query", "key", "value"}) {
    const Value operand = node.value(name);
    plugin::require(kUpToFloat32.contains(operand.dtype()) && operand.rank() >= 2 && operand.element_count() > 0,
                    "its ", name, " must be matrices of floats of up to 32 bits that are not empty");
  }
  plugin::require(!masking.bias || kUpToFloat32.contains(masking.bias->dtype()),
                  "its mask must be bools or floats of up to 32 bits");
  const auto take_mask = [&](const std::optional<Value>& mask) -> std::optional<Input> {
    if (!mask) return {};
    const auto query_dim = std::ssize(mask->shape()) - 2;
    const bool varies = query_dim >= 0 && mask->size(query_dim) > 1;
    plugin::require(!varies || mask->size(query_dim) == result.size(-2), "its mask is larger than the scores");
    return Input(visit, *mask, varies ? with_innermost(mask->order(), query_dim) : mask->order());
  };
  const Value asked = node.value("query");
  const Input query(visit, asked, with_innermost(asked.order(), std::ssize(asked.shape()) - 1));
  const auto take = [&](Value operand) { return operand == asked ? query : Input(visit, operand); };
  const Input key = take(node.value("key"));
  const Input value = take(node.value("value"));
  const std::optional<Input> bias = take_mask(masking.bias);
  const std::optional<Input> flags = take_mask(masking.flags);
  // The heads of a query lie together, as the layer behind will want them.
  const Output output(visit, result, result.rank() == 4 ? DimOrder{0, 2, 1, 3} : contiguous_order(result.rank()));

  const auto mask_of = [&](const std::optional<Input>& mask) {
    return mask ? std::optional(matrices_of(mask->view, output.view)) : std::nullopt;
  };
  const simd::Attention shape{.queries = result.size(-2),
                              .keys = node.value("key").size(-2),
                              .depth = node.value("key").size(-1),
                              .value_depth = result.size(-1),
                              .query = matrices_of(query.view, output.view),
                              .key = matrices_of(key.view, output.view),
                              .value = matrices_of(value.view, output.view),
                              .output = matrices_of(output.view, output.view),
                              .bias = mask_of(bias),
                              .flags = mask_of(flags),
                              .fill = masking.fill,
                              .scale = node.number<float>("scale"),
                              .is_causal = masking.is_causal,
                              .is_safe = masking.is_safe};
  visit.estimate(shape.cycles());
  if (visit.is_dry_run()) return;

  const simd::AttentionKernel kernel(visit.host(), shape);
  run_on_floats(
      visit, node, {asked, node.value("key"), node.value("value"), masking.bias}, result,
      [=](const Call& call) {
        kernel({call.input<float>(query.index), call.input<float>(key.index), call.input<float>(value.index),
                floats_of(bias, call), flags ? call.input<uint8_t>(flags->index) : nullptr, call.scratch<float>(),
                call.output<float>()});
      },
      kernel.scratch_floats() * sizeof(float));
}

void visit_scaled_dot_product(Visit& visit, const Node& node) {
  const std::optional<Value> mask = node.optional_value("attn_mask");
  Masking masking{{}, {}, {}, node.flag("is_causal"), mask.has_value()};
  (mask && mask->dtype() == DType::kBool ? masking.flags : masking.bias) = mask;
  run_attention(visit, node, masking);
}

void visit_written_out(Visit& visit, const Node& node) {
  run_attention(visit, node,
                {node.optional_value("bias"), node.optional_value("hidden"), node.number<float>("fill"), false, false});
}

}  // namespace

void add_attention_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"aten.scaled_dot_product_attention.default", kUpToFloat32, visit_scaled_dot_product});
  visitors.push_back({"ferrule.attention.default", kUpToFloat32, visit_written_out});
}

}  // namespace ferrule::cpu
