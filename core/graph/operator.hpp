// An operator's signature and traits. Each built-in one is a row in a file of operators/, and one function: its rule.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/graph/schema.hpp"
#include "core/graph/traits.hpp"

namespace ferrule::core {

class Call;
struct Results;

struct Operator {
  enum class Kind : uint8_t {
    kPrimitive,  ///< the reference backend runs it; a few also have a decomposition, for backends that decline them
    kComposite,  ///< stays whole for a backend that takes it, and has a decomposition
    kSpelling,   ///< becomes other operators when a graph is specialised, so no backend sees it
    kCustom,     ///< declared by a plugin
  };

  /// Checks a call and brings it into its one spelling. It ends with Call::keep, Call::keep_whole, or the results of
  /// other operators.
  using Rule = std::function<Results(Call&)>;

  Operator(Kind kind, std::string name, std::string_view parameters, Rule rule, Traits traits = {});

  /// Throws if there is no such parameter.
  size_t position_of(std::string_view parameter) const;
  bool has_parameter(std::string_view parameter) const;
  /// One for each parameter, with None where there is no default.
  std::vector<Argument> default_arguments() const;

  /// True if each element of the result is one of the first argument's, so quantizing can come before or after.
  bool only_picks_elements() const {
    return traits.movement == Movement::kRearranges || traits.movement == Movement::kPicks;
  }
  /// True if it turns floats into quantized integers or back.
  bool is_quantization_border() const { return traits.quantizes || traits.dequantizes; }

  Kind kind;
  std::string name;
  std::vector<Parameter> parameters;
  Rule rule;
  Traits traits;
};

using OperatorTable = std::map<std::string, Operator, std::less<>>;

/// Copies a tensor into another dim order. The host inserts it, and backends lower it like any other operator.
inline constexpr std::string_view kReorder = "ferrule.reorder.default";
inline constexpr std::string_view kCast = "aten._to_copy.default";

/// The name of the state from which random operators draw: an int64 [2], of which the first starts as the seed.
inline constexpr std::string_view kRandomState = "ferrule.random_state";

/// Bytes that are equal for two calls only if they have the same operator and arguments. `describe` appends what stands
/// for a tensor.
std::string key_of(const Operator& op, const std::vector<Argument>& arguments,
                   const std::function<void(ValueId tensor, std::string& key)>& describe);

/// For `describe`: appends a number, or a list with its length.
template <class Item>
void append_to_key(const Item& item, std::string& key) {
  if constexpr (requires { item.size(); }) {
    append_to_key(item.size(), key);
    key.append(reinterpret_cast<const char*>(item.data()), item.size() * sizeof(item[0]));
  } else {
    key.append(reinterpret_cast<const char*>(&item), sizeof(item));
  }
}

}  // namespace ferrule::core
