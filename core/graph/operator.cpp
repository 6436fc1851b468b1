#include "core/graph/operator.hpp"

#include <algorithm>
#include <utility>

#include "core/operators/families.hpp"

namespace ferrule::core {

Operator::Operator(Kind kind, std::string name, std::string_view parameters, Rule rule, Aliasing aliasing)
    : kind(kind),
      name(std::move(name)),
      parameters(parse_parameters(parameters)),
      rule(std::move(rule)),
      aliasing(aliasing) {}

size_t Operator::position_of(std::string_view parameter) const {
  const auto found = std::ranges::find(parameters, parameter, &Parameter::name);
  check(found != parameters.end(), "{} has no argument called {}", name, parameter);
  return static_cast<size_t>(found - parameters.begin());
}

bool Operator::has_parameter(std::string_view parameter) const {
  return std::ranges::find(parameters, parameter, &Parameter::name) != parameters.end();
}

const OperatorTable& builtin_operators() {
  static const OperatorTable table = [] {
    OperatorTable all;
    for (const auto family : {activation_operators, arithmetic_operators, convolution_operators,   creation_operators,
                              distance_operators,   division_operators,   einsum_operators,        fourier_operators,
                              function_operators,   indexing_operators,   joining_operators,       logic_operators,
                              loss_operators,       matrix_operators,     normalization_operators, ordering_operators,
                              padding_operators,    pooling_operators,    quantization_operators,  recurrent_operators,
                              reduction_operators,  resize_operators,     sampling_operators,      scan_operators,
                              scattering_operators, shape_operators,      strided_operators}) {
      for (const Row& row : family()) {
        Operator& op =
            all.try_emplace(row.name, row.kind, row.name, row.parameters, row.rule, row.aliasing).first->second;
        // Softmax and PReLU are the activations that care where an element stands.
        op.is_elementwise = family == arithmetic_operators || family == division_operators ||
                            family == logic_operators ||
                            (family == activation_operators && !op.has_parameter("dim") && !op.has_parameter("weight"));
      }
    }
    return all;
  }();
  return table;
}

const Operator* find_operator(std::string_view name, const OperatorTable& custom) {
  for (const OperatorTable* table : {&builtin_operators(), &custom}) {
    if (const auto found = table->find(name); found != table->end()) return &found->second;
  }
  return nullptr;
}

bool is_quantization_border(const Operator& op) { return op.name.starts_with("quantized_decomposed."); }

}  // namespace ferrule::core
