// The authority on this format is torch/_export/serde/schema.py.
#include "core/formats/pt2/exported_program.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <memory_resource>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "core/data/check.hpp"
#include "core/formats/pt2/stack_trace.hpp"

namespace ferrule::core {
namespace {

/// A graph's JSON is millions of small blocks. Freed one by one, they would leave the heap in pieces, which slows all
/// that follows the more the larger the model is. So they come from an arena, which read_json empties.
thread_local std::pmr::monotonic_buffer_resource json_arena;

template <class T>
struct InArena {
  using value_type = T;

  InArena() = default;
  template <class Other>
  InArena(InArena<Other> /*other*/) {}

  T* allocate(size_t count) { return std::pmr::polymorphic_allocator<T>(&json_arena).allocate(count); }
  void deallocate(T* /*block*/, size_t /*count*/) {}
  bool operator==(const InArena&) const = default;
};

using ArenaJson = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, double, InArena>;

constexpr int kSchemaMajor = 8;
constexpr int kStridedLayout = 7;
constexpr int kComplexFloat = 10;
constexpr int kComplexDouble = 11;
constexpr int kComplexToReal = 3;

/// The library would also take a float, even one that no integer can hold.
int64_t parse_integer(const ArenaJson& number) {
  check(number.is_number_integer(), "the graph's JSON is damaged: an integer is missing");
  return number.get<int64_t>();
}

bool is_complex(const ArenaJson& code) { return code == kComplexFloat || code == kComplexDouble; }

/// Of a complex dtype, that of its parts.
DType parse_dtype(const ArenaJson& code) {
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
  const auto* found =
      std::ranges::find(kCodes, parse_integer(code) - (is_complex(code) ? kComplexToReal : 0), &Code::first);
  check(found != kCodes.end(), "float8 and wide unsigned dtypes are not supported");
  return found->second;
}

double parse_float(const ArenaJson& number) {
  if (number.is_number()) return number.get<double>();
  if (number == "Infinity") return std::numeric_limits<double>::infinity();
  if (number == "-Infinity") return -std::numeric_limits<double>::infinity();
  return number == "NaN" ? std::numeric_limits<double>::quiet_NaN() : number.get<double>();
}

template <class Item>
std::vector<Item> parse_list(const ArenaJson& items, Item (*parse)(const ArenaJson&)) {
  std::vector<Item> list;
  for (const ArenaJson& item : items) list.push_back(parse(item));
  return list;
}

/// Names and expressions are copied for each use, so a long one would multiply a file's size.
std::string bounded(std::string text, const char* what, size_t limit = kMaxNameSize) {
  if (text.size() > limit) throw PastLimit(fmt::format("{} is past the limit of {} bytes", what, limit));
  return text;
}

/// The schema writes a union as an object with one key.
std::pair<const std::string&, const ArenaJson&> alternative(const ArenaJson& choice) {
  check(choice.is_object() && choice.size() == 1, "the graph's JSON is damaged");
  return {choice.begin().key(), choice.begin().value()};
}

double parse_number(const ArenaJson& number) {
  return number.is_boolean() ? static_cast<double>(number.get<bool>()) : parse_float(number);
}

Symbolic parse_symbolic(const ArenaJson& symbolic) {
  const auto [kind, value] = alternative(symbolic);
  if (kind != "as_expr") return {parse_number(value)};
  const ArenaJson& hint = value.at("hint");
  return {hint.is_null() ? 0 : parse_number(alternative(hint).second),
          bounded(value.at("expr_str"), "a size expression", kMaxExpressionSize)};
}

void add_dim_of_parts(RecordedTensor& tensor) {
  const auto twice = [](Symbolic& number) {
    number.example *= 2;
    if (!number.expression.empty()) number.expression += " * 2";
  };
  std::ranges::for_each(tensor.strides, twice);
  twice(tensor.storage_offset);
  tensor.shape.push_back({2});
  tensor.strides.push_back({1});
}

RecordedTensor parse_tensor(const ArenaJson& meta) {
  RecordedTensor tensor;
  try {
    check(meta.at("layout") == kStridedLayout, "sparse tensors are not supported");
    tensor.is_complex = is_complex(meta.at("dtype"));
    tensor.dtype = parse_dtype(meta.at("dtype"));
    check_shape(Shape(meta.at("sizes").size()));
    tensor.shape = parse_list(meta.at("sizes"), parse_symbolic);
    tensor.strides = parse_list(meta.at("strides"), parse_symbolic);
    check(tensor.strides.size() == tensor.shape.size(), "the strides do not fit the shape");
    if (const auto device = meta.find("device"); device != meta.end()) tensor.is_on_cpu = device->at("type") == "cpu";
    tensor.storage_offset = parse_symbolic(meta.at("storage_offset"));
    if (tensor.is_complex) add_dim_of_parts(tensor);
  } catch (const Error& error) {
    tensor.problem = error.what();
  }
  return tensor;
}

/// The model's graph, or that of a block inside it. A block's names get a prefix, as they may repeat the model's.
struct Scope {
  const ArenaJson* graph;
  std::string prefix{};
  bool is_autocast = false;
  int depth = 0;

  std::string name_of(const ArenaJson& name) const { return bounded(prefix + name.get<std::string>(), "a name"); }
};

/// The names in a tensor or a list of tensors. Anything else has none.
TensorNames tensor_names(const ArenaJson& argument, const Scope& scope) {
  const auto [kind, value] = alternative(argument);
  TensorNames names;
  if (kind == "as_tensor") names.push_back(scope.name_of(value.at("name")));
  if (kind == "as_tensors") {
    for (const ArenaJson& tensor : value) names.push_back(scope.name_of(tensor.at("name")));
  }
  if (kind == "as_optional_tensors") {
    for (const ArenaJson& item : value)
      names.push_back(item.contains("as_tensor") ? scope.name_of(item.at("as_tensor").at("name")) : "");
  }
  return names;
}

SymbolicArgument parse_symbolic_argument(const std::string& kind, const ArenaJson& value, const Scope& scope) {
  using enum Parameter::Type;
  const auto parse = [&](Parameter::Type type, const char* table) {
    SymbolicArgument argument{type, {}};
    for (const ArenaJson& item : value.is_array() ? value : ArenaJson::array({value})) {
      const auto [how, what] = alternative(item);
      const bool is_named = how == "as_name";
      argument.items.push_back(parse_symbolic(is_named ? scope.graph->at(table).at(what.get<std::string>()) : item));
      if (is_named) argument.items.back().name = scope.name_of(what);
    }
    check(type == kInts || type == kFloats || argument.items.size() == 1, "the graph's JSON is damaged");
    return argument;
  };
  if (kind == "as_sym_bool") return parse(kBool, "sym_bool_values");
  if (kind == "as_sym_int") return parse(kInt, "sym_int_values");
  if (kind == "as_sym_ints") return parse(kInts, "sym_int_values");
  if (kind == "as_sym_float") return parse(kFloat, "sym_float_values");
  check(kind == "as_sym_floats", "arguments of the kind {} are not supported", kind);
  return parse(kFloats, "sym_float_values");
}

ExportedArgument parse_argument(const ArenaJson& argument, const Scope& scope) try {
  const auto [kind, value] = alternative(argument);
  if (kind == "as_tensor") return TensorName{scope.name_of(value.at("name"))};
  if (kind == "as_tensors" || kind == "as_optional_tensors") return tensor_names(argument, scope);
  if (kind == "as_none") return Argument();
  if (kind == "as_bool") return Argument(value.get<bool>());
  if (kind == "as_int") return Argument(parse_integer(value));
  if (kind == "as_ints") return Argument(parse_list(value, parse_integer));
  if (kind == "as_float") return Argument(parse_float(value));
  if (kind == "as_string") return Argument(value.get<std::string>());
  if (kind == "as_scalar_type") return Argument(parse_dtype(value));
  if (kind == "as_floats") return Argument(parse_list(value, parse_float));
  return parse_symbolic_argument(kind, value, scope);
} catch (const Error& error) {
  return UnsupportedArgument{error.what()};
}

/// The stack is "key,path,class;key,path,class", outermost module first.
std::string innermost_module(const std::string& stack) {
  const size_t start = stack.find(',', stack.rfind(';') + 1);
  return start == std::string::npos ? "" : stack.substr(start + 1, stack.find(',', start + 1) - start - 1);
}

SourceLine line_of(const ArenaJson& metadata) {
  const auto trace = metadata.find("stack_trace");
  return trace == metadata.end() ? SourceLine{} : line_of_model(trace->get_ref<const std::string&>());
}

ExportedNode parse_node(const ArenaJson& json, const Scope& scope) {
  constexpr std::string_view kPrefix = "torch.ops.";
  ExportedNode node{.origin = {}, .arguments = {}, .outputs = {}, .is_autocast = scope.is_autocast};
  Origin& origin = node.origin;
  origin.target = bounded(json.at("target"), "a name");
  if (origin.target.starts_with(kPrefix)) origin.target.erase(0, kPrefix.size());
  origin.module_path = bounded(innermost_module(json.at("metadata").value("nn_module_stack", "")), "a name");
  origin.line = line_of(json.at("metadata"));
  for (const ArenaJson& input : json.at("inputs"))
    node.arguments[input.at("name")] = parse_argument(input.at("arg"), scope);
  for (const ArenaJson& output : json.at("outputs")) {
    const auto [kind, value] = alternative(output);
    if (kind == "as_none") node.outputs.emplace_back();
    if (value.contains("as_name")) {
      node.number_output = scope.name_of(value.at("as_name"));
      node.number = parse_argument(output, scope);
    }
    std::ranges::move(tensor_names(output, scope), std::back_inserter(node.outputs));
  }
  if (!node.outputs.empty()) node.number_output.clear();
  // Older releases name only the results.
  if (json.contains("name") && json.at("name").is_string()) {
    origin.name = scope.name_of(json.at("name"));
  } else {
    origin.name = node.outputs.empty() || node.outputs[0].empty() ? origin.target : node.outputs[0];
  }
  return node;
}

void parse_graph(const Scope& scope, ExportedProgram& program);

void check_depth(const Scope& outer) {
  check(outer.depth < kMaxNesting, "control flow, no_grad and autocast blocks are past the limit of {} levels",
        kMaxNesting);
}

/// The tensors among a node's or a graph's inputs or outputs.
TensorNames names_in_all(const ArenaJson& arguments, const Scope& scope) {
  TensorNames names;
  for (const ArenaJson& argument : arguments)
    std::ranges::move(tensor_names(argument, scope), std::back_inserter(names));
  return names;
}

void add_aliases(const TensorNames& from, const TensorNames& to, const Origin& origin, ExportedProgram& program) {
  for (size_t index = 0; index < std::min(from.size(), to.size()); ++index) {
    program.nodes.push_back(
        {{to[index], "aten.alias.default", origin.module_path}, {{"self", TensorName{from[index]}}}, {to[index]}});
  }
}

/// Writes a higher-order operator as the nodes of core/generic/control.hpp. Its arguments have no names.
void inline_control_flow(const ArenaJson& call, const Origin& origin, const Scope& outer, ExportedProgram& program) {
  check_depth(outer);
  const auto argument = [&](size_t place) -> const ArenaJson& { return call.at("inputs").at(place).at("arg"); };
  const auto tensors = [&](size_t place) { return tensor_names(argument(place), outer); };
  const auto mark = [&](const char* target, std::map<std::string, ExportedArgument> arguments,
                        TensorNames outputs = {}) {
    program.nodes.push_back(
        {{origin.name, target, origin.module_path, origin.line}, std::move(arguments), std::move(outputs)});
  };
  // A block's last inputs are the tensors that it shares with what is around it.
  const auto add_block = [&](size_t place, const char* role, const TensorNames& shared) {
    const Scope inner{&argument(place).at("as_graph").at("graph"), fmt::format("{}.{}.", origin.name, role),
                      outer.is_autocast, outer.depth + 1};
    const TensorNames inputs = names_in_all(inner.graph->at("inputs"), inner);
    check(inputs.size() >= shared.size(), "the graph's JSON is damaged");
    const auto first_shared = inputs.end() - std::ssize(shared);
    mark("control.enter", {}, {inputs.begin(), first_shared});
    add_aliases(shared, {first_shared, inputs.end()}, origin, program);
    parse_graph(inner, program);
    const ArenaJson& outputs = inner.graph->at("outputs");
    if (role == std::string_view("condition"))
      return mark("control.yield", {{"flag", parse_argument(outputs.at(0), inner)}});
    mark("control.yield", {{"tensors", names_in_all(outputs, inner)}});
  };
  if (origin.target == "higher_order.cond") {
    mark("control.branch", {{"flag", parse_argument(argument(0), outer)}});
    add_block(1, "true", tensors(3));
    add_block(2, "false", tensors(3));
  } else if (origin.target == "higher_order.while_loop") {
    mark("control.while", {{"tensors", tensors(2)}});
    add_block(0, "condition", tensors(3));
    add_block(1, "body", tensors(3));
  } else if (origin.target == "higher_order.scan") {
    mark("control.scan", {{"tensors", tensors(1)}, {"rows", tensors(2)}});
    add_block(0, "body", tensors(3));
  } else {
    mark("control.scan", {{"rows", tensors(1)}});
    add_block(0, "body", tensors(2));
  }
  mark("control.end", {}, names_in_all(call.at("outputs"), outer));
}

/// The wrapper's arguments are its settings, the block, and then the block's inputs.
void inline_block(const ArenaJson& wrapper, const Origin& origin, const Scope& outer, ExportedProgram& program) {
  check_depth(outer);
  const ArenaJson& arguments = wrapper.at("inputs");
  const bool sets_autocast = origin.target.ends_with("autocast");
  const size_t place = sets_autocast ? 4 : 1;
  const ArenaJson& block = arguments.at(place).at("arg").at("as_graph");
  const Scope inner{&block.at("graph"), outer.name_of(block.at("name")) + ".",
                    sets_autocast ? arguments.at(2).at("arg").at("as_bool").get<bool>() : outer.is_autocast,
                    outer.depth + 1};

  const auto pass_number = [&](const ArenaJson& from, const Scope& source, const ArenaJson& to, const Scope& target) {
    if (!alternative(to).second.contains("as_name")) return;
    const std::string name = target.name_of(alternative(to).second.at("as_name"));
    program.nodes.push_back(
        {{name, "_operator.pos", origin.module_path}, {{"a", parse_argument(from, source)}}, {}, name});
  };
  const ArenaJson& inputs = inner.graph->at("inputs");
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ArenaJson& given = arguments.at(place + 1 + index).at("arg");
    add_aliases(tensor_names(given, outer), tensor_names(inputs.at(index), inner), origin, program);
    pass_number(given, outer, inputs.at(index), inner);
  }
  parse_graph(inner, program);
  const ArenaJson& outputs = inner.graph->at("outputs");
  for (size_t index = 0; index < std::min(outputs.size(), wrapper.at("outputs").size()); ++index)
    pass_number(outputs.at(index), inner, wrapper.at("outputs").at(index), outer);
  add_aliases(names_in_all(outputs, inner), names_in_all(wrapper.at("outputs"), outer), origin, program);
}

/// After run_decompositions(), linear algebra checks LAPACK's info in an effect. Its token only keeps effects in order.
void inline_effect(const ArenaJson& call, const Origin& origin, const Scope& scope, ExportedProgram& program) {
  const ArenaJson& arguments = call.at("inputs");
  const std::string effect = arguments.at(1).at("arg").at("as_operator");
  check(effect == "torch.ops.aten._linalg_check_errors.default", "the effect {} is not supported",
        bounded(effect, "a name"));
  std::string flag = tensor_names(arguments.at(2).at("arg"), scope).at(0);
  for (const char* target : {"aten.any.default", "aten.logical_not.default"}) {
    const std::string name = fmt::format("{}.{}", origin.name, target);
    program.tensors[name].dtype = DType::kBool;
    program.nodes.push_back({{origin.name, target, origin.module_path}, {{"self", TensorName{flag}}}, {name}});
    flag = name;
  }
  const std::string message =
      arguments.at(3).at("arg").at("as_string").get<std::string>() + " cannot factor its matrix";
  program.nodes.push_back({{origin.name, "aten._assert_async.msg", origin.module_path, origin.line},
                           {{"self", TensorName{flag}}, {"assert_msg", Argument(message)}},
                           {}});
}

void parse_graph(const Scope& scope, ExportedProgram& program) {
  for (const auto& item : scope.graph->at("tensor_values").items())
    program.tensors[bounded(scope.prefix + item.key(), "a name")] = parse_tensor(item.value());
  for (const ArenaJson& json : scope.graph->at("nodes")) {
    ExportedNode node = parse_node(json, scope);
    const std::string& target = node.origin.target;
    if (target == "higher_order.wrap_with_set_grad_enabled" || target == "higher_order.wrap_with_autocast") {
      inline_block(json, node.origin, scope, program);
    } else if (target == "higher_order.with_effects") {
      inline_effect(json, node.origin, scope, program);
    } else if (target == "higher_order.cond" || target == "higher_order.while_loop" || target == "higher_order.scan" ||
               target == "higher_order.map_impl") {
      inline_control_flow(json, node.origin, scope, program);
    } else {
      program.nodes.push_back(std::move(node));
    }
    check_graph_size(program.nodes.size(), program.tensors.size());
  }
}

/// Records a free integer as GenericInput::is_number describes.
TensorName as_number_input(const ExportedArgument& input, ExportedProgram& program) {
  const auto* number = std::get_if<SymbolicArgument>(&input);
  check(number != nullptr && number->type == Parameter::Type::kInt,
        "an input that is a free Python float or bool is not supported; pass it as a tensor");
  const std::string& name = number->items[0].name;
  program.tensors[name] = {DType::kInt64, number->items, {{1}}, {}, false, true, ""};
  program.number_inputs.insert(name);
  return {name};
}

void parse_signature(const ArenaJson& signature, const Scope& scope, ExportedProgram& program) {
  for (const ArenaJson& json : signature.at("input_specs")) {
    const auto [kind, spec] = alternative(json);
    if (kind == "user_input") {
      ExportedArgument& input = program.call.inputs.emplace_back(parse_argument(spec.at("arg"), scope));
      if (alternative(spec.at("arg")).second.contains("as_name")) input = as_number_input(input, program);
      std::ranges::move(names_in(input), std::back_inserter(program.inputs));
      check(program.inputs.size() <= kMaxInputs, "the model is past the limit of {} inputs", kMaxInputs);
    } else if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
      program.weights[spec.at("arg").at("name")] = spec.at(kind + "_name");
    } else if (kind != "token") {
      check(kind == "constant_input", "inputs of the kind {} are not supported", kind);
      program.call.inputs.push_back(parse_argument(spec.at("value"), scope));
    }
  }
  for (const ArenaJson& json : signature.at("output_specs")) {
    const auto [kind, spec] = alternative(json);
    if (kind == "user_output") {
      std::ranges::move(tensor_names(spec.at("arg"), scope), std::back_inserter(program.outputs));
      program.call.outputs.push_back(parse_argument(spec.at("arg"), scope));
    } else if (kind == "buffer_mutation" || kind == "parameter_mutation") {
      program.buffer_updates[spec.at(kind == "buffer_mutation" ? "buffer_name" : "parameter_name")] =
          spec.at("arg").at("name");
    } else if (kind != "token") {
      check(kind == "user_input_mutation", "outputs of the kind {} are not supported; export the model for inference",
            kind);
      program.input_updates[spec.at("user_input_name")] = spec.at("arg").at("name");
    }
  }
}

void parse_call(const ArenaJson& module, RecordedCall& call) {
  const ArenaJson& modules = module.at("module_call_graph");
  if (modules.empty() || modules.at(0).at("signature").is_null()) return;
  const ArenaJson& signature = modules.at(0).at("signature");
  call.input_spec = signature.at("in_spec");
  call.output_spec = signature.at("out_spec");
  if (const auto names = signature.find("forward_arg_names"); names != signature.end() && !names->is_null())
    names->get_to(call.names);
  if (!module.contains("treespec_namedtuple_fields")) return;
  for (const auto& item : module.at("treespec_namedtuple_fields").items())
    item.value().at("field_names").get_to(call.tuple_fields[item.key()]);
}

void parse_conditions(const ArenaJson& root, ExportedProgram& program) {
  for (const auto& item : root.at("range_constraints").items()) {
    SymbolRange& range = program.ranges[item.key()];
    if (const ArenaJson& low = item.value().at("min_val"); !low.is_null())
      range.minimum = nearest_integer(parse_float(low));
    if (const ArenaJson& high = item.value().at("max_val"); !high.is_null())
      range.maximum = nearest_integer(parse_float(high));
  }
  program.guards = root.value("guards_code", std::vector<std::string>());
}

/// PyTorch 2.6 writes Infinity, -Infinity and NaN bare, which is no JSON. Later releases write them as strings.
std::optional<std::string> with_quoted_infinities(std::string_view text) {
  if (text.find("Infinity") == std::string_view::npos && text.find("NaN") == std::string_view::npos) return {};
  std::string quoted;
  size_t copied = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
      continue;
    }
    for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
      if (at < copied || !text.substr(at).starts_with(word)) continue;
      fmt::format_to(std::back_inserter(quoted), "{}\"{}\"", text.substr(copied, at - copied), word);
      copied = at + word.size();
    }
  }
  return copied == 0 ? std::nullopt : std::optional(quoted.append(text.substr(copied)));
}

/// Early releases wrote the version as one number, and the first none at all.
void check_schema_version(const ArenaJson& root) {
  const ArenaJson version = root.value("schema_version", ArenaJson(0));
  const int64_t major = parse_integer(version.is_object() ? version.at("major") : version);
  check(
      major >= kSchemaMajor,
      "the archive was saved by a PyTorch before 2.6 (its export schema has version {}); export the model again with a "
      "later one",
      major);
  check(major == kSchemaMajor, "the export schema has version {}, and this Ferrule reads version {} (PyTorch 2.6 on)",
        major, kSchemaMajor);
}

template <class Read>
auto read_json(std::string_view text, const Read& read) {
  const std::unique_ptr<std::pmr::monotonic_buffer_resource, void (*)(std::pmr::monotonic_buffer_resource*)> emptier(
      &json_arena, [](auto* arena) { arena->release(); });
  check_json(text);
  try {
    const std::optional<std::string> quoted = with_quoted_infinities(text);
    return read(ArenaJson::parse(quoted ? std::string_view(*quoted) : text));
  } catch (const ArenaJson::exception& error) {
    fail("the archive's JSON is damaged or from an unknown PyTorch: {}", error.what());
  }
}

}  // namespace

Ints fixed_integers(const std::vector<Symbolic>& numbers) {
  Ints integers;
  for (const Symbolic& number : numbers) {
    check(number.expression.empty(), "its sizes must be fixed");
    integers.push_back(nearest_integer(number.example));
  }
  return integers;
}

TensorType RecordedTensor::fixed_type() const {
  check(problem.empty(), "{}", problem);
  TensorType type{dtype, fixed_integers(shape)};
  check_shape(type.shape);
  return type;
}

TensorNames names_in(const ExportedArgument& argument) {
  if (const auto* tensor = std::get_if<TensorName>(&argument)) return {tensor->name};
  const auto* list = std::get_if<TensorNames>(&argument);
  return list != nullptr ? *list : TensorNames{};
}

TensorNames ExportedNode::tensor_names(const std::string& parameter) const {
  TensorNames names = arguments.contains(parameter) ? names_in(arguments.at(parameter)) : TensorNames{};
  check(!names.empty(), "the argument {} must be a tensor", parameter);
  return names;
}

const RecordedTensor& ExportedProgram::tensor(const std::string& name) const {
  const auto found = tensors.find(name);
  check(found != tensors.end(), "the graph has no record of the tensor {}", name);
  return found->second;
}

ExportedProgram parse_exported_program(std::string_view json) {
  return read_json(json, [](const ArenaJson& root) {
    check_schema_version(root);
    const Scope scope{&root.at("graph_module").at("graph")};
    ExportedProgram program;
    parse_signature(root.at("graph_module").at("signature"), scope, program);
    parse_call(root.at("graph_module"), program.call);
    parse_graph(scope, program);
    parse_conditions(root, program);
    return program;
  });
}

std::map<std::string, StoredWeight> parse_weight_index(std::string_view json) {
  return read_json(json, [](const ArenaJson& root) {
    std::map<std::string, StoredWeight> weights;
    for (const auto& item : root.at("config").items()) {
      StoredWeight& weight = weights[item.key()];
      weight.file = item.value().at("path_name");
      weight.is_pickled = item.value().at("use_pickle") == true;
      if (!weight.is_pickled) weight.tensor = parse_tensor(item.value().at("tensor_meta"));
    }
    return weights;
  });
}

}  // namespace ferrule::core
