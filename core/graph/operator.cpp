#include "core/graph/operator.hpp"

#include <algorithm>
#include <utility>

#include "core/data/check.hpp"

namespace ferrule::core {

Operator::Operator(Kind kind, std::string name, std::string_view parameters, Rule rule, Traits traits)
    : kind(kind),
      name(std::move(name)),
      parameters(parse_parameters(parameters)),
      rule(std::move(rule)),
      traits(traits) {}

size_t Operator::position_of(std::string_view parameter) const {
  const auto found = std::ranges::find(parameters, parameter, &Parameter::name);
  check(found != parameters.end(), "{} has no argument called {}", name, parameter);
  return static_cast<size_t>(found - parameters.begin());
}

bool Operator::has_parameter(std::string_view parameter) const {
  return std::ranges::find(parameters, parameter, &Parameter::name) != parameters.end();
}

std::vector<Argument> Operator::default_arguments() const {
  std::vector<Argument> arguments;
  arguments.reserve(parameters.size());
  for (const Parameter& parameter : parameters) arguments.push_back(parameter.default_value.value_or(None{}));
  return arguments;
}

std::string key_of(const Operator& op, const std::vector<Argument>& arguments,
                   const std::function<void(ValueId tensor, std::string& key)>& describe) {
  constexpr size_t kUsualSize = 256;
  std::string key;
  key.reserve(kUsualSize);
  append_to_key(op.name, key);
  const auto append = [&]<class T>(const T& held) {
    if constexpr (std::is_same_v<T, ValueId>) {
      describe(held, key);
    } else if constexpr (std::is_same_v<T, ValueIds>) {
      append_to_key(held.size(), key);
      for (const ValueId tensor : held) describe(tensor, key);
    } else if constexpr (!std::is_same_v<T, None>) {
      append_to_key(held, key);
    }
  };
  for (const Argument& argument : arguments) {
    key += static_cast<char>(argument.index());
    std::visit(append, argument);
  }
  return key;
}

}  // namespace ferrule::core
