#include "core/formats/pte/decoder_kernels.hpp"

#include "core/operators/notation.hpp"

namespace ferrule::core::pte {
namespace {

Traced positions_of(Traced rows, const Argument& start) { return arange(rows.builder(), rows.size(1)) + start; }

void update_cache(MethodValues& values, Index rows, Index cache, Index start) {
  const Traced source = values.tensor(rows);
  values.write(cache, values.tensor(cache).call("aten.index_copy.default",
                                                {1, positions_of(source, values.argument(start)), source}));
}

/// The settings are the mask, the dropout, whether it is causal, and the scale.
Traced attend(MethodValues& values, Traced query, Traced keys, Traced rows, const Argument& start,
              std::span<const Index> settings) {
  Argument mask = values.argument(settings[0]);
  if (mask == Argument()) {
    // The cache counts only up to the last new position.
    const Traced positions = positions_of(query, start);
    const bool is_causal = number_of(values.argument(settings[2])) != 0;
    mask = arange(values.builder(), keys.size(1)) <=
           (is_causal ? positions : positions.slice(0, -1, INT64_MAX)).unsqueeze(1);
  }
  return query.transpose(1, 2)
      .call("aten.scaled_dot_product_attention.default",
            {keys.transpose(1, 2), rows.transpose(1, 2), mask, values.argument(settings[1]), false,
             values.argument(settings[3]), query.size(2) != keys.size(2)})
      .transpose(1, 2);
}

}  // namespace

ValueId call_decoder_kernel(MethodValues& values, const std::string& kernel, const Indices& arguments) {
  if (kernel == "llama.update_cache.out" && arguments.size() == 3) {
    update_cache(values, arguments[0], arguments[1], arguments[2]);
    return kNoValue;
  }
  if (kernel == "llama.custom_sdpa.out" && arguments.size() == 8) {
    return attend(values, values.tensor(arguments[0]), values.tensor(arguments[1]), values.tensor(arguments[2]),
                  values.argument(arguments[3]), std::span(arguments).last(4));
  }
  check(kernel == "llama.sdpa_with_kv_cache.out" && arguments.size() == 11, "Ferrule has no such operator");
  update_cache(values, arguments[1], arguments[3], arguments[5]);
  update_cache(values, arguments[2], arguments[4], arguments[5]);
  return attend(values, values.tensor(arguments[0]), values.tensor(arguments[3]), values.tensor(arguments[4]),
                values.argument(arguments[5]), std::span(arguments).last(4));
}

}  // namespace ferrule::core::pte
