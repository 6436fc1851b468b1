// Attention, on queries, keys and values as they lie.
#include "kernels/simd/attention.hpp"

#include <cstring>

#include "float_step.hpp"
#include "kernels/simd/convert.hpp"
#include "kernels/simd/one_query.hpp"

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

/// The place behind the last flag that is set. It goes in long strides, as most of a cache is often empty.
int64_t end_of_flags(const uint8_t* flags, int64_t count) {
  for (int64_t stride = 4096; stride >= 1; stride /= 8) {
    while (count >= stride && std::memchr(flags + count - stride, 1, stride) == nullptr) count -= stride;
  }
  return count;
}

/// How many keys, from the first on, some query may see. In the mask, only the queries may lie inside the keys.
int64_t filled_keys(const TensorView& mask) {
  const int64_t matrix = mask.shape[2] * mask.shape[3];
  int64_t end = 0;
  for (int64_t start = 0; start < mask.element_count(); start += matrix)
    end = std::max(end, end_of_flags(mask.first<uint8_t>() + start, matrix));
  return simd::divide_up(end, mask.shape[2]);
}

/// Converts the filled part of each head to where it would lie in a float32 copy. Returns the floats.
const float* filled_floats(plugin::Host host, const TensorView& cache, int64_t filled, float* copy) {
  if (cache.dtype == DType::kFloat32) return cache.first<float>();
  const int64_t count = std::max<int64_t>(filled, 1) * cache.shape[3];
  host.parallel_for(cache.shape[0] * cache.shape[1], simd::grain_for(count), [&](int64_t begin, int64_t end) {
    for (int64_t head = begin; head < end; ++head) {
      const int64_t start = head * cache.shape[2] * cache.shape[3];
      simd::to_floats(cache.dtype, cache.first<uint16_t>() + start, count, copy + start);
    }
  });
  return copy;
}

void visit_cache_attention(Visit& visit, const Node& node) {
  const Value asked = node.value("query");
  const Value keys = node.value("key");
  const Value values = node.value("value");
  plugin::require(keys.element_count() > 0 && asked != keys && asked != values, "its cache is empty, or is its query");
  const bool has_one_query = asked.size(2) == 1;
  const Input query(visit, asked, has_one_query ? contiguous_order(4) : with_innermost(asked.order(), 3));
  const Input key(visit, keys, contiguous_order(4));
  const Input value(visit, values, contiguous_order(4));
  const Input flags(visit, node.value("mask"), {0, 1, 3, 2});
  const Output output(visit, node.output(), {0, 2, 1, 3});
  if (visit.is_dry_run()) return;

  const plugin::Host host = visit.host();
  const auto each_head = [&](const Input& input) { return matrices_of(input.view, output.view); };
  const auto scale = node.number<float>("scale");
  if (has_one_query) {
    const simd::OneQuery kernel{keys.dtype(),
                                keys.size(0) * keys.size(1),
                                asked.size(1) / keys.size(1),
                                keys.size(2),
                                keys.size(3),
                                values.size(3),
                                scale,
                                each_head(flags).starts};
    return run_on_floats(
        visit, node, {asked}, node.output(),
        [=](const Call& call) {
          kernel(host, {call.input<float>(query.index), call.input(key.index), call.input(value.index),
                        call.input<uint8_t>(flags.index), filled_keys(flags.in(call)), call.scratch<float>(),
                        call.output<float>()});
        },
        kernel.scratch_floats() * sizeof(float));
  }
  const simd::AttentionKernel kernel(host, {asked.size(2),
                                            keys.size(2),
                                            keys.size(3),
                                            values.size(3),
                                            each_head(query),
                                            each_head(key),
                                            each_head(value),
                                            matrices_of(output.view, output.view),
                                            {},
                                            each_head(flags),
                                            {},
                                            scale,
                                            false,
                                            true});
  const bool is_narrow = keys.dtype() != DType::kFloat32;
  const size_t key_copy = kernel.scratch_floats();
  const size_t value_copy = key_copy + (is_narrow ? simd::in_whole_lines(keys.element_count()) : 0);
  run_on_floats(
      visit, node, {asked}, node.output(),
      [=](const Call& call) {
        const int64_t filled = filled_keys(flags.in(call));
        auto* const scratch = call.scratch<float>();
        kernel({call.input<float>(query.index), filled_floats(host, key.in(call), filled, scratch + key_copy),
                filled_floats(host, value.in(call), filled, scratch + value_copy), nullptr,
                call.input<uint8_t>(flags.index), scratch, call.output<float>(), filled});
      },
      (value_copy + (is_narrow ? values.element_count() : 0)) * sizeof(float));
}

}  // namespace

void add_attention_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"aten.scaled_dot_product_attention.default", kUpToFloat32, visit_scaled_dot_product});
  visitors.push_back({"ferrule.cache_attention.default", kUpToFloat32, visit_cache_attention});
  visitors.push_back({"ferrule.attention.default", kUpToFloat32, visit_written_out});
}

}  // namespace ferrule::cpu
