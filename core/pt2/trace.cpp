#include "core/pt2/trace.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/builder.hpp"
#include "core/check.hpp"
#include "core/pt2/aliases.hpp"

namespace ferrule::core {
namespace {

using namespace std::string_view_literals;

/// Size arithmetic, whose results are on record, and checks that held when the model was exported.
bool needs_no_tracing(const std::string& target) {
  constexpr std::array kPrefixes{"_operator."sv, "math."sv, "torch.sym_"sv, "aten.sym_"sv, "aten._assert_"sv};
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return target.starts_with(prefix); });
}

/// Arguments that say where a tensor is stored or which library computes it, but not what it holds.
bool is_storage_hint(std::string_view name) {
  constexpr std::array kNames{"device"sv,       "layout"sv,       "pin_memory"sv,   "memory_format"sv,
                              "non_blocking"sv, "cudnn_enable"sv, "cudnn_enabled"sv};
  return std::ranges::find(kNames, name) != kNames.end();
}

/// "aten.add.Tensor" for "aten.add_.Tensor"; otherwise empty.
std::string pure_form(std::string target) {
  const size_t dot = target.rfind('.');
  const bool is_in_place = target.starts_with("aten.") && target[dot - 1] == '_' && target[dot - 2] != '_';
  return is_in_place ? target.erase(dot - 1, 1) : "";
}

/// The view that an operator such as "aten.slice_copy.Tensor" makes a copy of, if it is one.
const Operator* copied_view(std::string target) {
  constexpr std::string_view kMark = "_copy.";
  const size_t mark = target.find(kMark);
  const Operator* view = mark == std::string::npos ? nullptr : find_operator(target.replace(mark, kMark.size(), "."));
  return view != nullptr && view->aliasing == Operator::Aliasing::kAlways ? view : nullptr;
}

/// Stops a node whose input could not be made. The cause is on the list already.
struct MissingInput : std::exception {};

class Tracer {
 public:
  Tracer(const ExportedProgram& program, const WeightReader& read_weight, const OperatorTable& custom_operators)
      : program_(program), read_weight_(read_weight), custom_operators_(custom_operators) {}

  Graph run() && {
    for (const std::string& name : program_.inputs) {
      graph_.inputs.push_back(graph_.add_value(name, in_context("input " + name, [&] { return recorded(name).type; })));
      aliases_.define(name, graph_.inputs.back());
    }
    load_weights();
    for (const ExportedNode& node : program_.nodes) {
      if (!needs_no_tracing(node.origin.target)) trace_or_list(node);
    }
    report_problems();

    Builder builder = builder_for({"output", "output", ""});
    for (const std::string& name : program_.outputs) graph_.outputs.push_back(read(name, builder));
    find_states(builder);
    return std::move(graph_);
  }

 private:
  const RecordedTensor& recorded(const std::string& name) const {
    const auto found = program_.tensors.find(name);
    check(found != program_.tensors.end(), "the graph has no record of the tensor {}", name);
    check(found->second.problem.empty(), "{}", found->second.problem);
    return found->second;
  }

  Builder builder_for(const Origin& origin) {
    graph_.origins.push_back(origin);
    return {graph_, static_cast<uint32_t>(graph_.origins.size() - 1), origin.name};
  }

  void load_weights() {
    for (const auto& [name, path] : program_.weights) {
      weights_[name] = graph_.add_constant(path, in_context("weight " + path, [&] { return read_weight_(path); }));
      aliases_.define(name, weights_[name]);
    }
  }

  /// A weight that the model has changed is no constant.
  void find_states(Builder& builder) {
    for (const auto& [name, input] : weights_) {
      const auto update = program_.buffer_updates.find(program_.weights.at(name));
      const Traced output = builder[read(update == program_.buffer_updates.end() ? name : update->second, builder)];
      if (output == input) continue;
      const TensorType& type = graph_[input].type;
      graph_.states.push_back({input, output.to(type.dtype).expand(type.shape),
                               std::exchange(graph_[input].constant, {}).value_or(Buffer())});
    }
  }

  ValueId read(const std::string& name, Builder& builder) {
    if (const auto result = uncomputed_.find(name); result != uncomputed_.end())
      fail("{} is not supported", result->second);
    if (!aliases_.contains(name) && !problems_.empty()) throw MissingInput();
    check(aliases_.contains(name), "the graph uses {} before it is defined", name);
    return aliases_.read(name, builder);
  }

  void trace_or_list(const ExportedNode& node) {
    try {
      trace_node(node);
      return;
    } catch (const Error& error) {
      problems_[{node.origin.target, error.what()}].push_back(node.origin.describe(node.origin.name));
    } catch (const MissingInput&) {
      return;
    }
    // Stand-ins let the later nodes be checked too.
    for (const std::string& name : node.outputs) {
      const auto found = program_.tensors.find(name);
      if (found == program_.tensors.end() || !found->second.problem.empty()) continue;
      aliases_.define(name, graph_.add_value(name, found->second.type));
    }
  }

  void report_problems() const {
    constexpr size_t kPlacesShown = 5;
    if (problems_.empty()) return;
    std::string lines;
    for (const auto& [problem, places] : problems_) {
      const size_t shown = std::min(places.size(), kPlacesShown);
      lines += fmt::format("\n  {}: {}\n    at {}", problem.first, problem.second,
                           fmt::join(std::span(places).first(shown), ", "));
      if (shown < places.size()) lines += fmt::format(" and {} more", places.size() - shown);
    }
    fail("the model has unsupported operators:{}", lines);
  }

  Argument resolve(const ExportedArgument& argument, Builder& builder) {
    if (const auto* unsupported = std::get_if<UnsupportedArgument>(&argument)) fail("{}", unsupported->problem);
    if (const auto* tensor = std::get_if<TensorName>(&argument)) return read(tensor->name, builder);
    if (const auto* names = std::get_if<TensorNames>(&argument)) {
      ValueIds values;
      for (const std::string& name : *names) values.push_back(name.empty() ? kNoValue : read(name, builder));
      return values;
    }
    return std::get<Argument>(argument);
  }

  std::vector<Argument> bind(const ExportedNode& node, const Operator& op, bool is_in_place, Builder& builder) {
    std::vector<Argument> arguments;
    arguments.reserve(op.parameters.size());
    for (const Parameter& parameter : op.parameters) arguments.push_back(parameter.default_value.value_or(None{}));
    for (const auto& [name, argument] : node.arguments) {
      if (is_storage_hint(name) && !op.has_parameter(name)) continue;
      // The in-place form calls its first argument self, whatever the pure one does.
      arguments.at(is_in_place && name == "self" ? 0 : op.position_of(name)) = resolve(argument, builder);
    }
    if (op.name == "aten.as_strided.default") {
      const RecordedTensor& self = recorded(first_tensor(node, "self"));
      arguments[op.position_of("self_stride")] = self.strides;
      arguments[op.position_of("self_offset")] = self.storage_offset;
    }
    return arguments;
  }

  static const std::string& first_tensor(const ExportedNode& node, const std::string& parameter) {
    const auto found = node.arguments.find(parameter);
    const auto* tensor = found == node.arguments.end() ? nullptr : std::get_if<TensorName>(&found->second);
    if (tensor == nullptr) fail("the argument {} must be a tensor", parameter);
    return tensor->name;
  }

  /// PyTorch decides this by strides, so the recorded ones tell what it did.
  bool shares_storage(const ExportedNode& node, const Operator& op, const std::string& result) const {
    if (op.aliasing == Operator::Aliasing::kNever) return false;
    if (op.aliasing == Operator::Aliasing::kAlways) return true;
    const RecordedTensor& before = recorded(first_tensor(node, op.parameters[0].name));
    const RecordedTensor& after = recorded(result);
    if (op.aliasing == Operator::Aliasing::kIfViewable) {
      return is_contiguous(before.type.shape, before.strides) || !is_contiguous(after.type.shape, after.strides);
    }
    const auto copy = node.arguments.find("copy");
    const auto* flag = copy == node.arguments.end() ? nullptr : std::get_if<Argument>(&copy->second);
    return before.type == after.type && before.strides == after.strides &&
           (flag == nullptr || *flag == Argument(false));
  }

  void trace_node(const ExportedNode& node) {
    const Operator* op = find_operator(node.origin.target, custom_operators_);
    const Operator* view = op == nullptr ? copied_view(node.origin.target) : nullptr;
    if (view != nullptr) op = view;
    const bool is_in_place = op == nullptr;
    if (is_in_place) op = find_operator(pure_form(node.origin.target));
    if (op == nullptr) fail("Ferrule has no such operator");

    Builder builder = builder_for(node.origin);
    std::vector<Argument> arguments = bind(node, *op, is_in_place, builder);
    const size_t first_node = graph_.nodes.size();
    ValueIds results = builder.call(*op, std::move(arguments));
    check(results.size() == node.outputs.size(), "gives {} results, but the file records {}", results.size(),
          node.outputs.size());
    if (graph_.nodes.size() > first_node) builder.name_last_node();

    // An in-place view, such as unsqueeze_, changes no element.
    const bool writes = is_in_place && op->aliasing == Operator::Aliasing::kNever;
    if (writes) {
      const std::string& target = first_tensor(node, "self");
      const TensorType& type = recorded(target).type;
      results[0] = builder[results[0]].to(type.dtype).expand(type.shape);
      aliases_.write(target, results[0], builder);
    }
    for (size_t index = 0; index < results.size(); ++index) {
      const std::string& name = node.outputs[index];
      if (name.empty()) continue;
      if (results[index] == kNoValue) {
        uncomputed_[name] = fmt::format("using result {} of {}", index + 1, op->name);
        continue;
      }
      const TensorType& type = graph_[results[index]].type;
      check(type == recorded(name).type, "Ferrule makes this {}, but PyTorch recorded {}", type.to_string(),
            recorded(name).type.to_string());
      if (writes || (view == nullptr && shares_storage(node, *op, name))) {
        const std::string& base = first_tensor(node, is_in_place ? "self" : op->parameters[0].name);
        aliases_.define_view(name, base, results[index], graph_, first_node);
      } else {
        aliases_.define(name, results[index]);
      }
    }
  }

  const ExportedProgram& program_;
  const WeightReader& read_weight_;
  const OperatorTable& custom_operators_;
  Graph graph_;
  Aliases aliases_;
  std::map<std::string, ValueId> weights_;
  std::map<std::string, std::string> uncomputed_;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> problems_;  ///< nodes, by target and reason
};

}  // namespace

Graph trace(const ExportedProgram& program, const WeightReader& read_weight, const OperatorTable& custom_operators) {
  return Tracer(program, read_weight, custom_operators).run();
}

}  // namespace ferrule::core
