// An operator's parameters, written as in ATen: "Tensor self, int[2] stride=1, float? scale=None".
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.hpp"

namespace ferrule::core {

struct Parameter {
  enum class Type : uint8_t {
    kTensor,
    kTensors,
    kOperand,  ///< a tensor or a number, as ATen's binary operators take
    kScalar,
    kBool,
    kInt,
    kFloat,
    kInts,
    kFloats,
    kString,
    kDType,
  };

  std::string name;
  std::string type_name;
  Type type = Type::kTensor;
  bool is_optional = false;
  size_t length = 0;  ///< of an int[N], to which one number is expanded
  std::optional<Argument> default_value;

  /// Returns the argument in this parameter's own type, or throws.
  Argument coerce(Argument argument) const;
  /// The type once a rule has run, which makes each operand a tensor and gives each list its full length.
  std::string type_for_visitors() const;
};

/// Also takes a whole schema, "name(parameters) -> results".
std::vector<Parameter> parse_parameters(std::string_view text);

}  // namespace ferrule::core
