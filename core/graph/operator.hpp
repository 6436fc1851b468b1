// The operator table. Each operator is one row, in a file of operators/, and one function: its rule.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/graph/schema.hpp"

namespace ferrule::core {

class Call;
struct Results;

struct Operator {
  enum class Kind : uint8_t {
    kPrimitive,  ///< the reference backend runs it
    kComposite,  ///< stays whole for a backend that takes it, and has a decomposition
    kSpelling,   ///< becomes other operators on import, so no backend sees it
    kCustom,     ///< declared by a plugin
  };

  /// Whether PyTorch's result shares memory with the first argument, which matters once either is written to.
  enum class Aliasing : uint8_t {
    kNever,
    kAlways,
    kIfViewable,   ///< as reshape
    kIfUnchanged,  ///< as contiguous: when it has nothing to do
    kIfNotSummed,  ///< as einsum: when it only rearranges its one operand
  };

  /// Checks a call and brings it into its one spelling. It ends with Call::keep, Call::keep_whole, or the results of
  /// other operators.
  using Rule = std::function<Results(Call&)>;

  Operator(Kind kind, std::string name, std::string_view parameters, Rule rule, Aliasing aliasing = Aliasing::kNever);

  /// Throws if there is no such parameter.
  size_t position_of(std::string_view parameter) const;
  bool has_parameter(std::string_view parameter) const;

  Kind kind;
  std::string name;
  std::vector<Parameter> parameters;
  Rule rule;
  Aliasing aliasing;
  bool is_elementwise = false;
};

using OperatorTable = std::map<std::string, Operator, std::less<>>;

const OperatorTable& builtin_operators();

/// Looks among the built-in operators and then the custom ones, which must outlive any graph that uses them.
const Operator* find_operator(std::string_view name, const OperatorTable& custom = {});

/// Copies a tensor into another dim order. The host inserts it, and backends lower it like any other operator.
inline constexpr std::string_view kReorder = "ferrule.reorder.default";
inline constexpr std::string_view kCast = "aten._to_copy.default";

/// Whether the operator turns floats into quantized integers or back.
bool is_quantization_border(const Operator& op);

}  // namespace ferrule::core
