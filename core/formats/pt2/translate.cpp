#include "core/formats/pt2/translate.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "core/formats/pt2/extra_calls.hpp"
#include "core/formats/pt2/guards.hpp"
#include "core/formats/pt2/numbers.hpp"
#include "core/formats/pt2/targets.hpp"
#include "core/formats/pt2/translation.hpp"
#include "core/generic/control.hpp"
#include "core/operators/builder.hpp"

namespace ferrule::core {
namespace {

/// Arguments that say where a tensor is stored or which library computes it, but not what it holds.
bool is_storage_hint(std::string_view name) {
  constexpr std::array kNames{"device",       "layout",        "pin_memory",  "memory_format", "non_blocking",
                              "cudnn_enable", "cudnn_enabled", "sparse_grad", "generator"};
  return std::ranges::count(kNames, name) > 0;
}

/// How many dims of an einsum's one operand go into a diagonal. Any more that its result lacks were summed.
size_t repeated_subscripts(const std::string& equation) {
  size_t count = 0;
  for (size_t at = 0; at < std::min(equation.find('-'), equation.size()); ++at) {
    if (std::isalpha(static_cast<unsigned char>(equation[at])) != 0 && equation.find(equation[at]) < at) ++count;
  }
  return count;
}

std::unordered_set<std::string> used_tensors(const ExportedProgram& program) {
  std::unordered_set<std::string> used(program.outputs.begin(), program.outputs.end());
  for (const ExportedNode& node : program.nodes) {
    for (const auto& [parameter, argument] : node.arguments)
      std::ranges::move(names_in(argument), std::inserter(used, used.end()));
  }
  for (const auto* updates : {&program.buffer_updates, &program.input_updates}) {
    for (const auto& [key, name] : *updates) used.insert(name);
  }
  return used;
}

class Translator {
 public:
  Translator(const ExportedProgram& program, const OperatorTable& custom_operators)
      : program_(program), custom_operators_(custom_operators), used_(used_tensors(program)), out_(program) {}

  GenericGraph run(const std::map<std::string, Tensor>& weights) && {
    GenericGraph& graph = out_.graph;
    for (const std::string& name : program_.inputs) {
      graph.inputs.push_back({named_tensor(name), kNoValue, program_.number_inputs.contains(name)});
      if (graph.inputs.back().is_number) out_.numbers[name] = {graph.inputs.back().tensor, DType::kInt64};
      Shape& shape = graph.exported_shapes.emplace_back();
      for (const Symbolic& size : program_.tensor(name).shape) shape.push_back(nearest_integer(size.example));
    }
    out_.end_inputs();
    translate_guards(out_);
    for (size_t input = 0; input < graph.inputs.size(); ++input)
      graph.inputs[input].update = update_of(program_.inputs[input], program_.input_updates);
    for (const auto& [name, path] : program_.weights) {
      check(weights.contains(path), "the weight {} is missing", path);
      graph.weights.push_back({named_tensor(name), path, weights.at(path), update_of(path, program_.buffer_updates)});
    }
    for (const ExportedNode& node : program_.nodes) {
      check_interrupt();
      translate_or_note(node);
    }
    for (const std::string& name : program_.outputs) graph.outputs.push_back(named_tensor(name));
    graph.origins.add({"output", "output", ""});
    return std::move(graph);
  }

 private:
  ValueId named_tensor(const std::string& name) {
    check(!name.empty(), "a tensor has no name");
    return out_.tensor(name);
  }

  ValueId update_of(const std::string& key, const std::map<std::string, std::string>& updates) {
    return updates.contains(key) ? out_.tensor(updates.at(key)) : kNoValue;
  }

  void translate_or_note(const ExportedNode& node) {
    const auto start = [&](const Origin& origin) {
      GenericNode made{.debug_handle = out_.graph.origins.add(origin)};
      for (const std::string& name : node.outputs) made.outputs.push_back(out_.tensor(name));
      return made;
    };
    try {
      if (const std::optional<Control> control = control_called(node.origin.target))
        return translate_control(node, *control, start(node.origin));
      if (is_about_numbers(node)) return translate_numbers(out_, node);
      const std::optional<ExportedNode> narrow = as_narrow(node);
      const ExportedNode& source = narrow ? *narrow : node;
      GenericNode call = start(source.origin);
      translate_call(source, call);
      append_call(out_, std::move(call));
    } catch (const Error& error) {
      out_.graph.nodes.emplace_back(start(node.origin)).problem = error.what();
    }
  }

  void translate_control(const ExportedNode& node, Control control, GenericNode mark) {
    check(control != Control::kMeasure, "Ferrule has no such operator");
    mark.op = &operator_of(control);
    mark.arguments = mark.op->default_arguments();
    for (const auto& [name, argument] : node.arguments) {
      if (name == "flag") {
        mark.arguments[0] = ValueIds{flag_of(out_, node)};
      } else {
        out_.set_argument(mark, name == "rows" ? 1 : 0, argument);
      }
    }
    out_.open_blocks += static_cast<int>(control == Control::kEnter) - static_cast<int>(control == Control::kYield);
    out_.graph.nodes.push_back(std::move(mark));
  }

  /// A decomposition writes `narrow(dim, position.item(), length)` as a slice, whose length only the record tells.
  std::optional<ExportedNode> as_narrow(const ExportedNode& slice) {
    const bool reads = slice.origin.target == "aten.slice.Tensor";
    if ((!reads && slice.origin.target != "aten.slice_scatter.default") || !slice.arguments.contains("dim") ||
        !slice.arguments.contains("start") || out_.number_in(slice.arguments.at("start")) == nullptr ||
        slice.arguments.contains("step") || is_free_input(slice.arguments.at("start")))
      return {};
    ExportedNode narrow = slice;
    narrow.origin.target = reads ? "aten.narrow.default" : "ferrule.narrow_scatter.default";
    narrow.arguments.erase("end");
    const auto* dim = std::get_if<int64_t>(std::get_if<Argument>(&slice.arguments.at("dim")));
    if (reads && dim != nullptr) {
      const std::vector<Symbolic>& shape = program_.tensor(first_result_of(slice)).shape;
      check(!shape.empty(), "cannot slice a 0-d tensor");
      const Symbolic& length = shape[wrap_dim(*dim, std::ssize(shape))];
      if (!out_.follows_from_shapes(out_.size(length))) return {};
      narrow.arguments["length"] = SymbolicArgument{Parameter::Type::kInt, {length}};
    }
    return narrow;
  }

  /// True for a number that is known before a call, although it is held as a tensor too.
  bool is_free_input(const ExportedArgument& number) {
    const Symbolic& item = std::get<SymbolicArgument>(number).items[0];
    return !program_.number_inputs.empty() && out_.follows_from_shapes(out_.size(item));
  }

  static const std::string& first_result_of(const ExportedNode& node) {
    check(!node.outputs.empty(), "the file records no result for it");
    return node.outputs.front();
  }

  void translate_call(const ExportedNode& node, GenericNode& call) {
    const Target target = find_target(node.origin.target, custom_operators_);
    const Operator& op = *(call.op = target.op);
    call.arguments = op.default_arguments();
    for (const auto& [name, argument] : node.arguments) {
      if (!op.has_parameter(name) && (is_storage_hint(name) || name == "out")) continue;
      // The in-place form calls its first argument self, whatever the pure one does.
      out_.set_argument(call, name == target.written_argument ? 0 : op.position_of(name), argument);
    }
    if (op.has_parameter("self_stride")) {
      const RecordedTensor& self = program_.tensor(node.tensor_names("self").front());
      out_.set_argument(call, op.position_of("self_stride"), SymbolicArgument{Parameter::Type::kInts, self.strides});
      out_.set_argument(call, op.position_of("self_offset"),
                        SymbolicArgument{Parameter::Type::kInt, {self.storage_offset}});
    }
    call.is_autocast = node.is_autocast;
    call.takes_number = out_.reads_number(node);
    call.wants_all_results = std::ranges::any_of(node.outputs | std::views::drop(1),
                                                 [&](const std::string& name) { return used_.contains(name); });
    mark_complex(call);
    const bool is_in_place = !target.written_argument.empty();
    check(!is_in_place || !call.goes_by_parts, "is not supported on complex tensors");
    // An in-place view, such as unsqueeze_, changes no element.
    if (op.traits.aliasing == Aliasing::kNever) {
      if (is_in_place) call.written = named_tensor(node.tensor_names(target.written_argument).front());
    } else if (!target.is_copy_of_view && !node.outputs.empty()) {
      const std::string& viewed = op.parameters[op.traits.aliasing == Aliasing::kIfNotSummed ? 1 : 0].name;
      const TensorNames bases = node.tensor_names(is_in_place ? "self" : viewed);
      for (const std::string& base : bases) call.bases.push_back(named_tensor(base));
      call.sharing = sharing_of(call, bases, node.outputs.front());
    }
  }

  /// An operator is told that its input is complex if it knows of such tensors. Any other goes by their parts.
  void mark_complex(GenericNode& call) {
    const auto is_complex = [&](ValueId tensor) { return tensor != kNoValue && out_.graph[tensor].is_complex; };
    bool takes_complex = false;
    for_each_input(call, [&](ValueId input) { takes_complex = takes_complex || is_complex(input); });
    if (call.op->has_parameter("is_complex")) {
      out_.set_argument(call, call.op->position_of("is_complex"), Argument(takes_complex));
    } else {
      call.goes_by_parts = takes_complex || (!call.outputs.empty() && is_complex(call.outputs.front()));
    }
  }

  /// Settles all that does not depend on the sizes.
  Sharing sharing_of(const GenericNode& call, const TensorNames& bases, const std::string& result) const {
    const Operator& op = *call.op;
    if (op.traits.aliasing == Aliasing::kAlways) return Sharing::kAlways;
    if (op.traits.aliasing == Aliasing::kIfViewable) return Sharing::kIfViewable;
    const RecordedTensor& from = program_.tensor(bases.front());
    const RecordedTensor& to = program_.tensor(result);
    if (op.traits.aliasing == Aliasing::kIfNotSummed) {
      const auto* equation = std::get_if<std::string>(call.arguments.data());
      const bool is_view = equation != nullptr && bases.size() == 1 &&
                           to.shape.size() + repeated_subscripts(*equation) == from.shape.size();
      return is_view ? Sharing::kAlways : Sharing::kNever;
    }
    const bool copies = op.has_parameter("copy") && call.arguments[op.position_of("copy")] != Argument(false);
    return copies || from.is_on_cpu != to.is_on_cpu ? Sharing::kNever : Sharing::kIfSameLayout;
  }

  const ExportedProgram& program_;
  const OperatorTable& custom_operators_;
  std::unordered_set<std::string> used_;
  Translation out_;
};

}  // namespace

GenericGraph translate(const ExportedProgram& program, const std::map<std::string, Tensor>& weights,
                       const OperatorTable& custom_operators) {
  return Translator(program, custom_operators).run(weights);
}

}  // namespace ferrule::core
