// The rows of the operator table, by family.
#pragma once

#include <vector>

#include "core/data/check.hpp"
#include "core/graph/operator.hpp"
#include "core/operators/builder.hpp"
#include "core/operators/notation.hpp"

namespace ferrule::core {

using enum Operator::Kind;

// The traits that many rows have.
inline constexpr Traits kAliases{.aliasing = Aliasing::kAlways};
inline constexpr Traits kAliasesIfViewable{.aliasing = Aliasing::kIfViewable};
inline constexpr Traits kAliasesIfUnchanged{.aliasing = Aliasing::kIfUnchanged};
inline constexpr Traits kAliasesIfNotSummed{.aliasing = Aliasing::kIfNotSummed};
inline constexpr Traits kView{.aliasing = Aliasing::kAlways, .movement = Movement::kRearranges};
inline constexpr Traits kPicksElements{.movement = Movement::kPicks};
inline constexpr Traits kJoinsElements{.movement = Movement::kJoins};
inline constexpr Traits kElementwise{.is_elementwise = true};
inline constexpr Traits kSinceSet2{.opset = 2};
inline constexpr Traits kMayHaveParts{.may_have_parts = true, .opset = 2};

struct Row {
  Operator::Kind kind;
  const char* name;
  /// ATen's names and order, less the arguments that only say where a tensor is stored. A .frl stores these names.
  const char* parameters;
  Results (*rule)(Call&);
  Traits traits{};
};

std::vector<Row> activation_operators();
std::vector<Row> arithmetic_operators();
std::vector<Row> compression_operators();
std::vector<Row> convolution_operators();
std::vector<Row> counted_operators();
std::vector<Row> creation_operators();
std::vector<Row> decoding_operators();
std::vector<Row> detection_operators();
std::vector<Row> distance_operators();
std::vector<Row> division_operators();
std::vector<Row> einsum_operators();
std::vector<Row> factorization_operators();
std::vector<Row> fourier_operators();
std::vector<Row> function_operators();
std::vector<Row> indexing_operators();
std::vector<Row> joining_operators();
std::vector<Row> linear_algebra_operators();
std::vector<Row> logic_operators();
std::vector<Row> loss_operators();
std::vector<Row> matrix_operators();
std::vector<Row> normalization_operators();
std::vector<Row> ordering_operators();
std::vector<Row> padding_operators();
std::vector<Row> pooling_operators();
std::vector<Row> quantization_operators();
std::vector<Row> random_operators();
std::vector<Row> recurrent_operators();
std::vector<Row> reduction_operators();
std::vector<Row> resize_operators();
std::vector<Row> sampling_operators();
std::vector<Row> scan_operators();
std::vector<Row> scattering_operators();
std::vector<Row> shape_operators();
std::vector<Row> special_operators();
std::vector<Row> strided_operators();

inline constexpr std::string_view kInTraining = "is in training mode; call model.eval() before exporting";

/// An operator's name as a template argument.
template <size_t Size>
struct Name {
  constexpr Name(const char (&name)[Size]) { std::copy_n(name, Size, text); }
  char text[Size]{};
};

/// The rule of an operator that is another one under a second name.
template <Name Target>
Results same_as(Call& call) {
  return call.builder().call(Target.text, call.arguments());
}

/// The rule of an operator with one result.
template <Traced (*Formula)(Call&)>
Results one(Call& call) {
  return Formula(call);
}

inline Results identity(Call& call) { return call.self(); }

}  // namespace ferrule::core
