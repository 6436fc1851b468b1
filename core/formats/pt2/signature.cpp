// The authority on a tree's spec is torch/utils/_pytree.py.
#include "core/formats/pt2/signature.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

using Json = nlohmann::json;

Json tensor_leaf(size_t index) { return {{"kind", "tensor"}, {"index", index}}; }
Json constant_leaf(Json value) { return {{"kind", "constant"}, {"value", std::move(value)}}; }
/// As text, because JSON has no infinity.
Json float_leaf(double value) { return {{"kind", "float"}, {"value", fmt::to_string(value)}}; }

Json parse_shallow(const std::string& text, bool must_parse) {
  const auto limit = [](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    // Each container of the module's is an object and a list here.
    check(depth <= 2 * kMaxNesting, "the model's arguments or results are past the limit of {} levels", kMaxNesting);
    return true;
  };
  check_json(text);
  return Json::parse(text, limit, must_parse);
}

/// Walks a spec, and gives each of its leaves the next of the recorded values.
class TreeReader {
 public:
  TreeReader(const ExportedProgram& program, const std::vector<ExportedArgument>& leaves)
      : program_(program), leaves_(leaves) {}

  Json read(const Json& spec) {
    if (spec.at("type").is_null()) return read_leaf();
    const std::string type = spec.at("type");
    Json tree{{"kind", type.ends_with("list") || type == "collections.deque" ? "list" : "tuple"},
              {"items", Json::array()}};
    for (const Json& child : spec.at("children_spec")) tree["items"].push_back(read(child));

    const Json& written = spec.at("context");
    if (type == "collections.namedtuple") {
      const auto fields = program_.call.tuple_fields.find(written);
      if (fields != program_.call.tuple_fields.end()) add_keys(tree, "tuple", fields->second);
      if (written.is_string()) tree["class"] = written;
    } else if (type == "collections.defaultdict") {
      add_keys(tree, "dict", written.at("dict_context"));
    } else if (written.is_string()) {
      add_context(tree, type, parse_shallow(written, false));
    }
    return tree;
  }

 private:
  static void add_keys(Json& tree, const char* kind, const Json& keys) {
    if (keys.is_array() && keys.size() == tree["items"].size() &&
        std::all_of(keys.begin(), keys.end(), [](const Json& key) { return key.is_primitive(); }))
      tree.update({{"kind", kind}, {"keys", keys}});
  }

  /// A class's context lists its fields. That of a dataclass is two lists, of which the second has those that are None.
  static void add_context(Json& tree, const std::string& type, Json context) {
    if (context.is_array() && context.size() == 2 && context[0].is_array() && context[1].is_array()) {
      for (const Json& field : context[1]) {
        context[0].push_back(field);
        tree["items"].push_back(constant_leaf(nullptr));
      }
      context = Json(context[0]);
    }
    const bool is_dict =
        type == "builtins.dict" || type == "collections.OrderedDict" || type.ends_with("immutable_dict");
    add_keys(tree, is_dict ? "dict" : "record", context);
    if (tree["kind"] == "record") tree["class"] = type;
  }

  Json read_leaf() {
    check(next_leaf_ < leaves_.size(), "the model's signature does not fit its graph");
    const ExportedArgument& leaf = leaves_[next_leaf_++];
    if (std::holds_alternative<TensorName>(leaf)) return tensor_leaf(next_tensor_++);
    if (const auto* number = std::get_if<SymbolicArgument>(&leaf)) return read_number(*number);
    const auto* value = std::get_if<Argument>(&leaf);
    if (value == nullptr) return {{"kind", "unknown"}};
    if (const auto* flag = std::get_if<bool>(value)) return constant_leaf(*flag);
    if (const auto* integer = std::get_if<int64_t>(value)) return constant_leaf(*integer);
    if (const auto* real = std::get_if<double>(value)) return float_leaf(*real);
    if (const auto* text = std::get_if<std::string>(value)) return constant_leaf(*text);
    return std::holds_alternative<None>(*value) ? constant_leaf(nullptr) : Json{{"kind", "unknown"}};
  }

  Json read_number(const SymbolicArgument& number) const {
    if (number.type > Parameter::Type::kFloat) return {{"kind", "unknown"}};
    const Symbolic& size = number.items.front();
    if (const auto found = program_.number_outputs.find(size.name); found != program_.number_outputs.end())
      return {{"kind", "number"}, {"index", found->second}};
    if (number.type != Parameter::Type::kInt) return {{"kind", "unknown"}};
    if (size.expression.empty()) return constant_leaf(nearest_integer(size.example));
    for (size_t input = 0; input < program_.inputs.size(); ++input) {
      if (program_.number_inputs.contains(program_.inputs[input])) continue;
      const std::vector<Symbolic>& shape = program_.tensor(program_.inputs[input]).shape;
      if (const auto dim = std::ranges::find(shape, size.expression, &Symbolic::expression); dim != shape.end())
        return {{"kind", "size"}, {"index", input}, {"dim", dim - shape.begin()}};
    }
    return {{"kind", "unknown"}};
  }

  const ExportedProgram& program_;
  const std::vector<ExportedArgument>& leaves_;
  size_t next_leaf_ = 0;
  size_t next_tensor_ = 0;
};

std::string text_of(const Json& arguments, size_t positional, const Json& result) {
  const Json signature{{"arguments", arguments}, {"positional", positional}, {"result", result}};
  return signature.dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace

std::string signature_of(const ExportedProgram& program) try {
  const RecordedCall& call = program.call;
  if (call.input_spec.empty()) return "";
  // The inputs are a pair of the positional arguments and the keywords.
  const Json inputs = TreeReader(program, call.inputs).read(parse_shallow(call.input_spec, true).at(1)).at("items");
  Json arguments = Json::array();
  for (const Json& tree : inputs.at(0).at("items")) {
    const size_t place = arguments.size();
    const std::string name = place < call.names.size() ? call.names[place] : fmt::format("argument_{}", place);
    arguments.push_back({{"name", name}, {"value", tree}});
  }
  // The keywords are recorded in the order in which the export was given them, which need not be that of `forward`.
  const size_t positional = arguments.size();
  const Json& keywords = inputs.at(1);
  for (size_t index = 0; index < keywords.at("items").size(); ++index)
    arguments.push_back({{"name", keywords.at("keys").at(index)}, {"value", keywords.at("items").at(index)}});
  return text_of(arguments, positional,
                 TreeReader(program, call.outputs).read(parse_shallow(call.output_spec, true).at(1)));
} catch (const Json::exception& error) {
  fail("the model's signature is damaged: {}", error.what());
}

std::string flat_signature_of(const Graph& graph) {
  Json arguments = Json::array();
  for (const ValueId input : graph.inputs)
    arguments.push_back({{"name", graph[input].name}, {"value", tensor_leaf(arguments.size())}});
  Json items = Json::array();
  while (items.size() < graph.outputs.size()) items.push_back(tensor_leaf(items.size()));
  return text_of(arguments, arguments.size(), items.size() == 1 ? items[0] : Json{{"kind", "tuple"}, {"items", items}});
}

}  // namespace ferrule::core
