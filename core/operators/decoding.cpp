// The composites of a language model's decoder. PyTorch never writes them; recompose_decoders finds them.
#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

/// Turns each number of a head's first half together with its partner in the second half.
Results rotary(Call& call) {
  const Traced heads = expect_float(call.self());
  check(heads.rank() == 4 && heads.size(3) % 2 == 0, "cannot rotate {}", heads.type().to_string());
  for (const char* name : {"cos", "sin"}) {
    const Traced table = call.tensor(name);
    bool fits = table.dtype() == heads.dtype() && table.rank() == 4 && table.size(3) == heads.size(3);
    for (int64_t dim = 0; fits && dim < 3; ++dim) fits = table.size(dim) == 1 || table.size(dim) == heads.size(dim);
    check(fits, "cannot rotate {} by {}", heads.type().to_string(), table.type().to_string());
  }
  return call.keep_whole([&] {
    const Traced x = heads.widened();
    const int64_t half = x.size(3) / 2;
    const Traced partners = cat(call.builder(), {-x.slice(3, half, 2 * half), x.slice(3, 0, half)}, 3);
    return (x * call.tensor("cos").widened() + partners * call.tensor("sin").widened()).to(heads.dtype());
  });
}

/// Attention with shared heads, in which a key that the mask hides from every query need not be read.
Results cache_attention(Call& call) {
  const Traced query = expect_float(call.self());
  const Traced key = call.tensor("key");
  const Traced value = call.tensor("value");
  const Traced mask = call.tensor("mask");
  check(query.rank() == 4 && key.rank() == 4 && value.rank() == 4 && key.size(0) == query.size(0) &&
            sizes_of(key, 0, 3) == sizes_of(value, 0, 3) && key.dtype() == query.dtype() &&
            value.dtype() == query.dtype(),
        "{} cannot attend to {} and {}", query.type().to_string(), key.type().to_string(), value.type().to_string());
  bool fits = mask.dtype() == DType::kBool && mask.rank() == 4 && mask.size(3) == key.size(2);
  for (int64_t dim = 0; fits && dim < 3; ++dim) fits = mask.size(dim) == 1 || mask.size(dim) == query.size(dim);
  check(fits, "cannot take {} as its mask", mask.type().to_string());
  return call.keep_whole([&] {
    return query.call("aten.scaled_dot_product_attention.default",
                      {key, value, mask, 0.0, false, call["scale"], key.size(1) != query.size(1)});
  });
}

}  // namespace

std::vector<Row> decoding_operators() {
  return {
      {kComposite, "ferrule.rotary.default", "Tensor self, Tensor cos, Tensor sin", rotary, {.opset = 2}},
      {kComposite,
       "ferrule.cache_attention.default",
       "Tensor query, Tensor key, Tensor value, Tensor mask, float scale",
       cache_attention,
       {.is_attention = true, .opset = 2}},
  };
}

}  // namespace ferrule::core
