// Matrix products and attention.
#include <cmath>

#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

void check_product(Traced left, Traced right, int64_t rank) {
  check(left.rank() == rank && right.rank() == rank && left.size(-1) == right.size(-2) &&
            (rank == 2 || left.size(0) == right.size(0)) && expect_number(left).dtype() == right.dtype(),
        "cannot multiply {} by {}", left.type().to_string(), right.type().to_string());
}

Shape leading(Traced x, int64_t dropped) { return sizes_of(x, 0, x.rank() - dropped); }

Results bmm(Call& call) {
  const Traced left = call.self();
  const Traced right = call.tensor("mat2");
  check_product(left, right, 3);
  return call.keep({left.dtype(), {left.size(0), left.size(1), right.size(2)}});
}

Results mm(Call& call) {
  const Traced right = call.tensor("mat2");
  check_product(call.self(), right, 2);
  return call.keep_whole(
      [&] { return call.self().unsqueeze(0).call("aten.bmm.default", {right.unsqueeze(0)}).squeeze(0); });
}

/// product * alpha + self * beta, rounded once. The product is of the second and third arguments. A beta of 0 also
/// hides any NaN in `self`.
Traced scaled_sum(Call& call, const std::function<Traced(Traced, Traced)>& product) {
  const auto scaled = [&](Traced x, const char* factor) {
    return call.number(factor) == 1 ? x : x * call.builder().tensor_of(call[factor], x.dtype());
  };
  const Traced left = call.tensor(call.op().parameters[1].name);
  const Traced right = call.tensor(call.op().parameters[2].name);
  const DType dtype = promote(call.self().dtype(), promote(left.dtype(), right.dtype()));
  const Traced wide_left = left.widened();
  const Traced term = scaled(product(wide_left, right.widened()), "alpha");
  return (call.number("beta") == 0 ? term : term + scaled(call.self().widened(), "beta")).to(dtype);
}

template <Name Product>
Results add_product(Call& call) {
  return scaled_sum(call, [](Traced left, Traced right) { return left.call(Product.text, {right}); });
}

Results add_summed_products(Call& call) {
  return scaled_sum(call, [&](Traced left, Traced right) {
    return call.builder().call("aten.einsum.default", {"bij,bjk->ik", ValueIds{left, right}});
  });
}

/// Backends get beta and alpha of 1, and a `self` with one element for each column.
Results addmm(Call& call) {
  const Traced bias = call.self();
  const Traced weight = call.tensor("mat2");
  check_product(call.tensor("mat1"), weight, 2);
  check(bias.dtype() == weight.dtype(), "cannot add {} to a product of {}", bias.dtype(), weight.dtype());
  const auto parts = [&] {
    return scaled_sum(call, [&](Traced left, Traced right) {
      // PyTorch leaves these dtypes to BLAS, which reads neither matrix if alpha is 0.
      const bool is_unread = call.number("alpha") == 0 && !is_16_bit_float(bias.dtype());
      return is_unread ? full(call.builder(), {left.size(0), right.size(1)}, 0, left.dtype())
                       : left.call("aten.mm.default", {right});
    });
  };
  if (call.number("beta") != 1 || call.number("alpha") != 1 || bias.shape() != Shape{weight.size(-1)}) return parts();
  call["beta"] = call["alpha"] = 1;
  return call.keep_whole(parts);
}

/// Backends get a 2-D weight, and a bias with one element for each of its rows.
Results linear(Call& call) {
  const Traced input = call.self();
  const Traced weight = call.tensor("weight");
  const std::optional<Traced> bias = call.optional_tensor("bias");
  if (weight.rank() != 2 || (bias && bias->shape() != Shape{weight.size(0)})) {
    const Traced product = input.call("aten.matmul.default", {weight.call("aten.t.default")});
    return bias ? product + *bias : product;
  }
  const int64_t depth = input.size(-1);
  return call.keep_whole([&] {
    const Shape batch = leading(input, 1);
    const Traced rows = input.view({element_count(batch), depth});
    const Traced columns = weight.transpose(0, 1);
    const Traced product =
        bias ? bias->call("aten.addmm.default", {rows, columns}) : rows.call("aten.mm.default", {columns});
    return product.view(joined(batch, {weight.size(0)}));
  });
}

Traced multiply(Traced left, Traced right) {
  check(left.rank() > 0 && right.rank() > 0, "cannot multiply a 0-d tensor");
  if (right.rank() == 1) return multiply(left, right.unsqueeze(1)).squeeze(-1);
  if (left.rank() == 1) return multiply(left.unsqueeze(0), right).squeeze(-2);
  if (right.rank() == 2) {
    const Shape rows = leading(left, 1);
    return left.view({element_count(rows), left.size(-1)})
        .call("aten.mm.default", {right})
        .view(joined(rows, {right.size(1)}));
  }
  const Shape batch = broadcast_shapes(leading(left, 2), leading(right, 2));
  const auto stacked = [&](Traced matrices) {
    const Traced expanded = matrices.expand(joined(batch, {matrices.size(-2), matrices.size(-1)}));
    return expanded.view({element_count(batch), matrices.size(-2), matrices.size(-1)});
  };
  return stacked(left).call("aten.bmm.default", {stacked(right)}).view(joined(batch, {left.size(-2), right.size(-1)}));
}

Results any_product(Call& call) { return multiply(call.self(), call.tensor("other")); }

/// Repeats each head of the keys or values for the queries that share it.
Traced for_each_query_head(Traced heads, int64_t query_heads) {
  check(heads.size(-3) > 0 && query_heads % heads.size(-3) == 0, "{} heads cannot share {}", query_heads,
        heads.size(-3));
  const Shape batch = leading(heads, 3);
  return heads.unsqueeze(-3)
      .expand(joined(batch, {heads.size(-3), query_heads / heads.size(-3), heads.size(-2), heads.size(-1)}))
      .view(joined(batch, {query_heads, heads.size(-2), heads.size(-1)}));
}

/// Each query sees the keys up to its own position. Nothing behind that reaches it, not even a NaN or an infinity.
Traced attend_causally(Traced query, Traced key, Traced value) {
  key = key.slice(-2, 0, query.size(-2));
  value = value.slice(-2, 0, query.size(-2));
  const Traced rows = arange(query.builder(), query.size(-2)).to(query.dtype()).unsqueeze(1);
  const Traced columns = arange(query.builder(), key.size(-2)).to(query.dtype());
  const Traced scores = multiply(query, key.transpose(-2, -1));
  const Traced weights = where(rows >= columns, scores, -kInfinity).call("aten.softmax.int", {-1});
  if (value.is_empty()) return multiply(weights, value);

  // A weight of zero hides only finite values. The others skip the product, and go to the rows that see one.
  const Traced is_finite = value.call("aten.isfinite.default");
  const Traced first = where(is_finite, kInfinity, columns.unsqueeze(1)).call("aten.amin.default", {-2, true});
  const Traced others = sum(where(is_finite, 0.0, value), -2, true);
  const Traced seen = where(rows >= first, others, 0.0);
  return multiply(weights, where(is_finite, value, 0.0)) + seen;
}

Traced attention_parts(Call& call) {
  const Traced query = call.self().widened() * call["scale"];
  Traced key = call.tensor("key").widened();
  Traced value = call.tensor("value").widened();
  if (call.get<bool>("enable_gqa")) {
    key = for_each_query_head(key, query.size(-3));
    value = for_each_query_head(value, query.size(-3));
  }
  check(key.size(-2) == value.size(-2), "has {} keys but {} values", key.size(-2), value.size(-2));
  if (call.get<bool>("is_causal")) return attend_causally(query, key, value).to(call.self().dtype());
  Traced scores = multiply(query, key.transpose(-2, -1));
  if (const std::optional<Traced> mask = call.optional_tensor("attn_mask")) {
    // PyTorch adds a bool mask too, so a NaN behind it spreads.
    scores = scores + (mask->dtype() == DType::kBool ? where(*mask, 0.0, -kInfinity) : *mask).to(scores.dtype());
  }
  // A query that may see no key gives zeros, not NaN.
  const Traced weights = scores.call(call.has("attn_mask") ? "aten._safe_softmax.default" : "aten.softmax.int", {-1});
  return multiply(weights, value).to(call.self().dtype());
}

Results attention(Call& call) {
  const Traced query = expect_float(call.self());
  check(call.number("dropout_p") == 0, "has dropout; call model.eval() before exporting");
  check(!call.get<bool>("is_causal") || !call.has("attn_mask"), "takes attn_mask or is_causal, not both");
  if (!call.has("scale")) call["scale"] = 1 / std::sqrt(static_cast<double>(query.size(-1)));
  return call.keep_whole([&] { return attention_parts(call); });
}

/// Attention as models write it by hand, where a query that may see no key gives NaN.
Results written_out_attention(Call& call) {
  const Traced query = expect_float(call.self());
  return call.keep_whole([&] {
    Traced scores = multiply(query.widened() * call["scale"], call.tensor("key").widened().transpose(-2, -1));
    if (call.has("bias")) scores = scores + call.tensor("bias").to(scores.dtype());
    if (call.has("hidden")) scores = where(call.tensor("hidden"), call["fill"], scores);
    return multiply(scores.call("aten.softmax.int", {-1}), call.tensor("value").widened()).to(query.dtype());
  });
}

/// The kernel that a decomposition chose for a device. Its other results serve only a backward pass.
template <size_t Count>
Results device_attention(Call& call) {
  const Argument mask = call.has("attn_bias") ? call["attn_bias"] : call["attn_mask"];
  ValueIds results(Count, kNoValue);
  results[0] = call.self().call("aten.scaled_dot_product_attention.default",
                                {call["key"], call["value"], mask, call["dropout_p"], call["is_causal"], call["scale"],
                                 call.self().size(-3) != call.tensor("key").size(-3)});
  return results;
}

Results chain_product(Call& call) {
  const ValueIds& factors = call.get<ValueIds>("tensors");
  check(!factors.empty(), "needs at least one tensor");
  Traced result = call.builder()[factors.front()];
  for (const ValueId factor : std::span(factors).subspan(1)) result = multiply(result, call.builder()[factor]);
  return result;
}

}  // namespace

std::vector<Row> matrix_operators() {
  constexpr const char* kBatches = "Tensor self, Tensor batch1, Tensor batch2, Scalar beta=1, Scalar alpha=1";
  constexpr const char* kOnDevice =
      "Tensor query, Tensor key, Tensor value, Tensor? attn_bias=None, Tensor? attn_mask=None, bool "
      "compute_log_sumexp=False, "
      "float dropout_p=0, bool is_causal=False, bool return_debug_mask=False, float? scale=None";
  return {
      {kPrimitive, "aten.bmm.default", "Tensor self, Tensor mat2", bmm, {.product = Product{.input = 0, .weight = 1}}},
      {kComposite,
       "aten.mm.default",
       "Tensor self, Tensor mat2",
       mm,
       {.product = Product{.input = 0, .weight = 1, .output_axis = 1}}},
      {kComposite,
       "aten.addmm.default",
       "Tensor self, Tensor mat1, Tensor mat2, Scalar beta=1, Scalar alpha=1",
       addmm,
       {.product = Product{.input = 1, .weight = 2, .bias = 0, .output_axis = 1}}},
      {kComposite,
       "aten.linear.default",
       "Tensor input, Tensor weight, Tensor? bias=None",
       linear,
       {.product = Product{.input = 0, .weight = 1, .bias = 2, .output_axis = 0}}},
      {kSpelling, "aten.matmul.default", "Tensor self, Tensor other", any_product},
      {kComposite,
       "aten.scaled_dot_product_attention.default",
       "Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0, bool is_causal=False, "
       "float? scale=None, bool enable_gqa=False",
       attention,
       {.is_attention = true}},
      {kComposite,
       "ferrule.attention.default",
       "Tensor query, Tensor key, Tensor value, float scale, Tensor? bias=None, Tensor? hidden=None, float fill=0",
       written_out_attention,
       {.is_attention = true}},
      {kSpelling, "aten._scaled_dot_product_flash_attention_for_cpu.default", kOnDevice, device_attention<2>},
      {kSpelling, "aten._scaled_dot_product_efficient_attention.default", kOnDevice, device_attention<4>},
      {kSpelling, "aten._scaled_dot_product_flash_attention.default", kOnDevice, device_attention<9>},
      {kSpelling, "aten._scaled_dot_product_cudnn_attention.default", kOnDevice, device_attention<9>},
      {kSpelling, "aten.baddbmm.default", kBatches, add_product<"aten.bmm.default">},
      {kSpelling, "aten.addbmm.default", kBatches, add_summed_products},
      {kSpelling, "aten.addmv.default", "Tensor self, Tensor mat, Tensor vec, Scalar beta=1, Scalar alpha=1",
       add_product<"aten.mv.default">},
      {kSpelling, "aten.addr.default", "Tensor self, Tensor vec1, Tensor vec2, Scalar beta=1, Scalar alpha=1",
       add_product<"aten.outer.default">},
      {kSpelling, "aten.linalg_multi_dot.default", "Tensor[] tensors", chain_product},
  };
}

}  // namespace ferrule::core
