// The authority on this format is torch/_export/serde/schema.py.
#include "core/pt2/exported_program.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/check.hpp"

namespace ferrule::core {
namespace {

using Json = nlohmann::json;

constexpr int kSchemaMajor = 8;
constexpr int kStridedLayout = 7;

DType parse_dtype(const Json& code) {
  using Code = std::pair<int, DType>;
  constexpr std::array<Code, 10> kCodes{{{1, DType::kUInt8},
                                         {2, DType::kInt8},
                                         {3, DType::kInt16},
                                         {4, DType::kInt32},
                                         {5, DType::kInt64},
                                         {6, DType::kFloat16},
                                         {7, DType::kFloat32},
                                         {8, DType::kFloat64},
                                         {12, DType::kBool},
                                         {13, DType::kBFloat16}}};
  const auto* found = std::ranges::find(kCodes, code.get<int>(), &Code::first);
  check(found != kCodes.end(), "complex, float8 and wide unsigned dtypes are not supported");
  return found->second;
}

double parse_float(const Json& number) {
  if (number == "Infinity") return std::numeric_limits<double>::infinity();
  if (number == "-Infinity") return -std::numeric_limits<double>::infinity();
  return number == "NaN" ? std::numeric_limits<double>::quiet_NaN() : number.get<double>();
}

/// The schema writes a union as an object with one key.
std::pair<const std::string&, const Json&> alternative(const Json& choice) {
  check(choice.is_object() && choice.size() == 1, "the graph's JSON is damaged");
  return {choice.begin().key(), choice.begin().value()};
}

/// A number, or a symbolic one's value in the example.
const Json& example_value(const Json& symbolic) {
  const auto [kind, value] = alternative(symbolic);
  if (kind != "as_expr") return value;
  check(!value.at("hint").is_null(), "sizes and numbers that depend on a tensor's contents are not supported");
  return alternative(value.at("hint")).second;
}

RecordedTensor parse_tensor(const Json& meta) {
  RecordedTensor tensor;
  try {
    check(meta.at("layout") == kStridedLayout, "sparse tensors are not supported");
    tensor.type.dtype = parse_dtype(meta.at("dtype"));
    for (const Json& size : meta.at("sizes")) {
      tensor.type.shape.push_back(example_value(size));
      tensor.is_dynamic |= size.contains("as_expr");
    }
    check_shape(tensor.type.shape);
    for (const Json& stride : meta.at("strides")) tensor.strides.push_back(example_value(stride));
    check(tensor.strides.size() == tensor.type.shape.size(), "the strides do not fit the shape");
    tensor.storage_offset = example_value(meta.at("storage_offset"));
  } catch (const Error& error) {
    tensor.problem = error.what();
  }
  return tensor;
}

/// The names in a tensor or a list of tensors. Anything else has none.
TensorNames tensor_names(const Json& argument) {
  const auto [kind, value] = alternative(argument);
  TensorNames names;
  if (kind == "as_tensor") names.push_back(value.at("name"));
  if (kind == "as_tensors") {
    for (const Json& tensor : value) names.push_back(tensor.at("name"));
  }
  if (kind == "as_optional_tensors") {
    for (const Json& item : value) names.push_back(item.contains("as_tensor") ? item.at("as_tensor").at("name") : "");
  }
  return names;
}

Argument parse_plain_argument(const std::string& kind, const Json& value, const Json& graph) {
  const auto resolve = [&](const Json& symbol, const char* table) -> const Json& {
    const auto [how, what] = alternative(symbol);
    return how == "as_name" ? example_value(graph.at(table).at(what.get<std::string>())) : what;
  };
  if (kind == "as_none") return None{};
  if (kind == "as_bool") return value.get<bool>();
  if (kind == "as_int") return value.get<int64_t>();
  if (kind == "as_ints") return value.get<Ints>();
  if (kind == "as_float") return parse_float(value);
  if (kind == "as_string") return value.get<std::string>();
  if (kind == "as_scalar_type") return parse_dtype(value);
  if (kind == "as_sym_bool") return resolve(value, "sym_bool_values").get<bool>();
  if (kind == "as_sym_int") return resolve(value, "sym_int_values").get<int64_t>();
  if (kind == "as_sym_float") return parse_float(resolve(value, "sym_float_values"));
  if (kind == "as_floats") {
    Floats list;
    for (const Json& item : value) list.push_back(parse_float(item));
    return list;
  }
  check(kind == "as_sym_ints", "arguments of the kind {} are not supported", kind);
  Ints list;
  for (const Json& item : value) list.push_back(resolve(item, "sym_int_values"));
  return list;
}

ExportedArgument parse_argument(const Json& argument, const Json& graph) {
  const auto [kind, value] = alternative(argument);
  if (kind == "as_tensor") return TensorName{value.at("name")};
  if (kind == "as_tensors" || kind == "as_optional_tensors") return tensor_names(argument);
  try {
    return parse_plain_argument(kind, value, graph);
  } catch (const Error& error) {
    return UnsupportedArgument{error.what()};
  }
}

/// The stack is "key,path,class;key,path,class", outermost module first.
std::string innermost_module(const std::string& stack) {
  const size_t start = stack.find(',', stack.rfind(';') + 1);
  return start == std::string::npos ? "" : stack.substr(start + 1, stack.find(',', start + 1) - start - 1);
}

ExportedNode parse_node(const Json& json, const Json& graph) {
  constexpr std::string_view kPrefix = "torch.ops.";
  ExportedNode node;
  Origin& origin = node.origin;
  origin.target = json.at("target");
  if (origin.target.starts_with(kPrefix)) origin.target.erase(0, kPrefix.size());
  origin.module_path = innermost_module(json.at("metadata").value("nn_module_stack", ""));
  for (const Json& input : json.at("inputs")) node.arguments[input.at("name")] = parse_argument(input.at("arg"), graph);
  for (const Json& output : json.at("outputs")) {
    if (output.contains("as_none")) node.outputs.emplace_back();
    std::ranges::move(tensor_names(output), std::back_inserter(node.outputs));
  }
  // Older releases name only the results.
  if (json.contains("name") && json.at("name").is_string()) {
    origin.name = json.at("name");
  } else {
    origin.name = node.outputs.empty() || node.outputs[0].empty() ? origin.target : node.outputs[0];
  }
  return node;
}

void parse_signature(const Json& signature, ExportedProgram& program) {
  for (const Json& json : signature.at("input_specs")) {
    const auto [kind, spec] = alternative(json);
    if (kind == "user_input") {
      std::ranges::move(tensor_names(spec.at("arg")), std::back_inserter(program.inputs));
    } else if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
      program.weights[spec.at("arg").at("name")] = spec.at(kind + "_name");
    } else {
      check(kind == "constant_input", "inputs of the kind {} are not supported", kind);
    }
  }
  for (const Json& json : signature.at("output_specs")) {
    const auto [kind, spec] = alternative(json);
    if (kind == "user_output") {
      std::ranges::move(tensor_names(spec.at("arg")), std::back_inserter(program.outputs));
    } else if (kind == "buffer_mutation" || kind == "parameter_mutation") {
      program.buffer_updates[spec.at(kind == "buffer_mutation" ? "buffer_name" : "parameter_name")] =
          spec.at("arg").at("name");
    } else {
      check(kind == "user_input_mutation", "outputs of the kind {} are not supported; export the model for inference",
            kind);
    }
  }
}

template <class Read>
auto read_json(std::string_view text, const Read& read) {
  try {
    return read(Json::parse(text));
  } catch (const Json::exception& error) {
    fail("the archive's JSON is damaged or from an unknown PyTorch: {}", error.what());
  }
}

}  // namespace

ExportedProgram parse_exported_program(std::string_view json) {
  return read_json(json, [](const Json& root) {
    const int major = root.at("schema_version").at("major");
    check(major == kSchemaMajor, "the export schema has version {}, and this Ferrule reads version {}", major,
          kSchemaMajor);
    const Json& graph = root.at("graph_module").at("graph");
    ExportedProgram program;
    parse_signature(root.at("graph_module").at("signature"), program);
    for (const Json& node : graph.at("nodes")) program.nodes.push_back(parse_node(node, graph));
    for (const auto& item : graph.at("tensor_values").items()) program.tensors[item.key()] = parse_tensor(item.value());
    return program;
  });
}

std::map<std::string, StoredWeight> parse_weight_index(std::string_view json) {
  return read_json(json, [](const Json& root) {
    std::map<std::string, StoredWeight> weights;
    for (const auto& item : root.at("config").items()) {
      StoredWeight& weight = weights[item.key()];
      weight.file = item.value().at("path_name");
      if (item.value().at("use_pickle") == true) {
        weight.tensor.problem = "tensor subclasses and custom objects are not supported";
      } else {
        weight.tensor = parse_tensor(item.value().at("tensor_meta"));
      }
    }
    return weights;
  });
}

}  // namespace ferrule::core
