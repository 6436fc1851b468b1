#include "core/operators/table.hpp"

#include <unordered_map>

#include "core/operators/families.hpp"

namespace ferrule::core {

const OperatorTable& builtin_operators() {
  static const OperatorTable table = [] {
    OperatorTable all;
    for (const auto family :
         {activation_operators,     arithmetic_operators, convolution_operators,   creation_operators,
          distance_operators,       division_operators,   einsum_operators,        fourier_operators,
          function_operators,       indexing_operators,   joining_operators,       logic_operators,
          loss_operators,           matrix_operators,     normalization_operators, ordering_operators,
          padding_operators,        pooling_operators,    quantization_operators,  recurrent_operators,
          reduction_operators,      resize_operators,     sampling_operators,      scan_operators,
          scattering_operators,     shape_operators,      strided_operators,       compression_operators,
          decoding_operators,       counted_operators,    detection_operators,     factorization_operators,
          linear_algebra_operators, random_operators,     special_operators}) {
      for (const Row& row : family())
        all.try_emplace(row.name, row.kind, row.name, row.parameters, row.rule, row.traits);
    }
    return all;
  }();
  return table;
}

const Operator* find_operator(std::string_view name) {
  // Rules call each other by name, so this is asked several times for every node.
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Operator*> all;
    for (const auto& [key, op] : builtin_operators()) all.emplace(key, &op);
    return all;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

const Operator* find_operator(std::string_view name, const OperatorTable& custom) {
  if (const Operator* op = find_operator(name)) return op;
  const auto found = custom.find(name);
  return found == custom.end() ? nullptr : &found->second;
}

}  // namespace ferrule::core
