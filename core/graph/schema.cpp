#include "core/graph/schema.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/read_double.hpp"

namespace ferrule::core {
namespace {

using Type = Parameter::Type;

struct TypeName {
  std::string_view name;
  Type single;
  std::optional<Type> list{};
};

constexpr std::array<TypeName, 9> kTypeNames{{
    {"Tensor", Type::kTensor, Type::kTensors},
    {"Operand", Type::kOperand},
    {"Scalar", Type::kScalar},
    {"bool", Type::kBool},
    {"int", Type::kInt, Type::kInts},
    {"SymInt", Type::kInt, Type::kInts},
    {"float", Type::kFloat, Type::kFloats},
    {"str", Type::kString},
    {"ScalarType", Type::kDType},
}};

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// Splits at the commas that are outside brackets.
std::vector<std::string_view> split(std::string_view text) {
  std::vector<std::string_view> parts;
  int depth = 0;
  size_t start = 0;
  for (size_t at = 0; at <= text.size(); ++at) {
    const char letter = at < text.size() ? text[at] : ',';
    depth += static_cast<int>(letter == '[') - static_cast<int>(letter == ']');
    if (letter != ',' || depth > 0) continue;
    if (const std::string_view part = trim(text.substr(start, at - start)); !part.empty()) parts.push_back(part);
    start = at + 1;
  }
  check(depth == 0, "the brackets in '{}' do not match", text);
  return parts;
}

template <class Number>
Number parse_number(std::string_view text) {
  Number number{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  check(failure == std::errc() && end == text.data() + text.size(), "cannot read '{}' as a number", text);
  return number;
}

template <>
double parse_number<double>(std::string_view text) {
  std::string_view rest = text;
  const std::optional<double> number = read_double(rest);
  if (!number || !rest.empty()) fail("cannot read '{}' as a number", text);
  return *number;
}

template <class Number>
std::vector<Number> parse_list(std::string_view inside) {
  std::vector<Number> list;
  for (const std::string_view item : split(inside)) list.push_back(parse_number<Number>(item));
  return list;
}

Argument parse_default(std::string_view text, Type type) {
  if (text == "None") return None{};
  if (text == "True" || text == "False") return text == "True";
  const std::string_view inside = text.size() < 2 ? "" : text.substr(1, text.size() - 2);
  if (text.starts_with('"') || text.starts_with('\'')) return std::string(inside);
  if (text.starts_with('['))
    return type == Type::kFloats ? Argument(parse_list<double>(inside)) : parse_list<int64_t>(inside);
  return text.find_first_of(".e") == std::string_view::npos ? Argument(parse_number<int64_t>(text))
                                                            : parse_number<double>(text);
}

Parameter parse_parameter(std::string_view text) {
  const size_t space = text.find(' ');
  const size_t equals = text.find('=');
  check(space < equals, "the parameter '{}' needs a type and a name", text);
  Parameter parameter;
  parameter.name = trim(text.substr(space, equals - space));
  parameter.type_name = text.substr(0, space);

  const std::string_view type = parameter.type_name;
  const size_t bracket = type.find('[');
  const auto* found = std::ranges::find(kTypeNames, type.substr(0, type.find_first_of("?[")), &TypeName::name);
  check(found != kTypeNames.end(), "the parameter type {} is not supported", type);
  parameter.type = found->single;
  parameter.is_optional = type.ends_with('?');
  if (bracket != std::string_view::npos) {
    if (!found->list) fail("the parameter type {} is not supported", type);
    parameter.type = *found->list;
    const std::string_view length = type.substr(bracket + 1, type.find(']') - bracket - 1);
    if (!length.empty()) parameter.length = parse_number<uint8_t>(length);
  }
  if (equals != std::string_view::npos) {
    parameter.default_value = parameter.coerce(parse_default(trim(text.substr(equals + 1)), parameter.type));
  }
  return parameter;
}

template <class... Alternatives>
bool holds(const Argument& argument) {
  return (std::holds_alternative<Alternatives>(argument) || ...);
}

bool has_type(const Argument& argument, Type type) {
  switch (type) {
    case Type::kTensor: return holds<ValueId>(argument);
    case Type::kTensors: return holds<ValueIds>(argument);
    case Type::kOperand: return holds<ValueId, bool, int64_t, double>(argument);
    case Type::kScalar: return holds<bool, int64_t, double>(argument);
    case Type::kBool: return holds<bool>(argument);
    case Type::kInt: return holds<int64_t>(argument);
    case Type::kFloat: return holds<double>(argument);
    case Type::kInts: return holds<Ints>(argument);
    case Type::kFloats: return holds<Floats>(argument);
    case Type::kString: return holds<std::string>(argument);
    case Type::kDType: return holds<DType>(argument);
  }
  return false;
}

}  // namespace

std::string Parameter::type_for_visitors() const {
  constexpr std::array kNames{"Tensor", "Tensor[]", "Tensor",  "Scalar", "bool",      "int",
                              "float",  "int[]",    "float[]", "str",    "ScalarType"};
  return std::string(kNames.at(static_cast<size_t>(type))) + (is_optional ? "?" : "");
}

Argument Parameter::coerce(Argument argument) const {
  if (is_optional && holds<None>(argument)) return argument;
  if (const auto* integer = std::get_if<int64_t>(&argument)) {
    if (type == Type::kFloat) return static_cast<double>(*integer);
    if (type == Type::kBool) return *integer != 0;
    if (type == Type::kInts) return Ints(std::max<size_t>(length, 1), *integer);
  }
  if (const auto* list = std::get_if<Ints>(&argument)) {
    if (type == Type::kFloats) return Floats(list->begin(), list->end());
    if (type == Type::kInts && list->size() == 1 && length > 1) return Ints(length, list->front());
  }
  check(has_type(argument, type), "the argument {} must be of type {}", name, type_name);
  const auto* tensors = std::get_if<ValueIds>(&argument);
  const bool has_gap = tensors != nullptr && std::ranges::count(*tensors, kNoValue) > 0;
  check(argument != Argument(kNoValue) && (!has_gap || type_name.starts_with("Tensor?[")),
        "the argument {} lacks a tensor", name);
  return argument;
}

std::vector<Parameter> parse_parameters(std::string_view text) {
  if (const size_t arrow = text.rfind("->"); arrow != std::string_view::npos) {
    text = text.substr(0, text.rfind(')', arrow)).substr(text.find('(') + 1);
  }
  std::vector<Parameter> parameters;
  for (const std::string_view part : split(text)) {
    if (part != "*") parameters.push_back(parse_parameter(part));
  }
  return parameters;
}

}  // namespace ferrule::core
