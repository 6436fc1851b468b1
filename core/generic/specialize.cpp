#include "core/generic/specialize.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "core/generic/aliases.hpp"
#include "core/generic/complex.hpp"
#include "core/generic/input_shapes.hpp"
#include "core/generic/problems.hpp"
#include "core/generic/sizes.hpp"
#include "core/operators/builder.hpp"

namespace ferrule::core {
namespace {

/// Stops a node whose input could not be made. The cause is on the list of problems already.
struct MissingInput : std::exception {};

/// `tensor` is always an id in the generic graph, and `value` one in the graph that is being built.
class Specializer {
 public:
  Specializer(const GenericGraph& generic, Symbols symbols)
      : generic_(generic),
        sizes_(generic, std::move(symbols)),
        aliases_(generic.tensors.size()),
        is_squeezed_(generic.tensors.size()) {
    graph_.origins = generic.origins;
  }

  /// Without `types`, the inputs have those of their records.
  Graph run(std::span<const TensorType> types, std::string_view headline) && {
    for (const GenericInput& input : generic_.inputs) {
      const GenericTensor& record = generic_[input.tensor];
      const auto recorded = [&] {
        return in_context("input " + record.name, [&] { return sizes_.type_of(input.tensor); });
      };
      TensorType type = types.empty() ? recorded() : types[graph_.inputs.size()];
      if (!types.empty() && record.has_type && type.shape != recorded().shape) {
        // Unless a squeeze has dropped a dim, the export has taken for granted what does not hold.
        check(type.shape.size() != record.shape.size(), "{} has the shape {}, but PyTorch recorded {}", record.name,
              type.shape, recorded().shape);
        mark_squeezed(input.tensor);
      }
      aliases_.define(input.tensor, graph_.inputs.emplace_back(graph_.add_value(record.name, std::move(type))));
    }
    ValueIds weights;
    weights.reserve(generic_.weights.size());
    for (const GenericWeight& weight : generic_.weights)
      aliases_.define(weight.tensor, weights.emplace_back(graph_.add_constant(weight.path, weight.contents)));
    for (const GenericNode& node : generic_.nodes) {
      check_interrupt();
      replay_or_list(node);
    }
    report_problems(headline);

    Builder builder = builder_for(static_cast<uint32_t>(graph_.origins.size() - 1));
    for (const ValueId output : generic_.outputs) graph_.outputs.push_back(read(output, builder));
    add_updates(weights, builder);
    for (const auto& [condition, message] : generic_.checks) {
      const ValueId flag = builder[read(condition, builder)].to(DType::kBool).view({});
      if (!known_truth_of(flag).value_or(false)) graph_.checks.push_back({flag, message});
    }
    return std::move(graph_);
  }

 private:
  Builder builder_for(uint32_t debug_handle) {
    Builder builder(graph_, debug_handle, graph_.origins[debug_handle].name);
    builder.composite_types = &composite_types_;
    return builder;
  }

  /// A weight that the model has changed is no constant but state, and a changed input goes back to the caller.
  void add_updates(const ValueIds& weights, Builder& builder) {
    const auto new_value = [&](ValueId tensor, ValueId update, ValueId old) {
      if (update == kNoValue && !aliases_.is_written(tensor)) return kNoValue;
      const TensorType& type = graph_[old].type;
      return ValueId{builder[read(update == kNoValue ? tensor : update, builder)].to(type.dtype).expand(type.shape)};
    };
    for (size_t index = 0; index < weights.size(); ++index) {
      const ValueId input = weights[index];
      const ValueId output = new_value(generic_.weights[index].tensor, generic_.weights[index].update, input);
      if (output == kNoValue) continue;
      graph_.states.push_back({input, output, std::exchange(graph_[input].constant, {}).value_or(Buffer())});
    }
    for (uint32_t index = 0; index < graph_.inputs.size(); ++index) {
      const ValueId value =
          new_value(generic_.inputs[index].tensor, generic_.inputs[index].update, graph_.inputs[index]);
      if (value != kNoValue) graph_.input_writes.push_back({index, value});
    }
  }

  ValueId read(ValueId tensor, Builder& builder) {
    if (aliases_.is_defined(tensor)) return aliases_.read(tensor, builder);
    if (const auto result = uncomputed_.find(tensor); result != uncomputed_.end())
      fail("using result {} of {} is not supported", result->second.second + 1, result->second.first->name);
    if (!problems_.empty()) throw MissingInput();
    fail("the graph uses {} before it is defined", generic_[tensor].name);
  }

  void replay_or_list(const GenericNode& node) {
    const Origin& origin = graph_.origins[node.debug_handle];
    try {
      check(node.problem.empty(), "{}", node.problem);
      return replay(node);
    } catch (const PastLimit& error) {
      fail("node {}: {}", origin.describe(origin.name), error.what());
    } catch (const Error& error) {
      problems_.add(origin, error.what());
    } catch (const MissingInput&) {
      return;
    }
    // Stand-ins let the later nodes be checked too.
    try {
      for (const ValueId tensor : node.outputs) {
        if (tensor != kNoValue && generic_[tensor].has_type)
          aliases_.define(tensor, graph_.add_value(generic_[tensor].name, sizes_.type_of(tensor)));
      }
    } catch (const Error&) {
      return;
    }
  }

  /// A check that the sizes alone break is the cause of whatever else is wrong.
  void report_problems(std::string_view headline) {
    if (problems_.empty()) return;
    Builder builder = builder_for(0);
    for (const auto& [condition, message] : generic_.checks) {
      if (aliases_.is_defined(condition)) check(known_truth_of(read(condition, builder)).value_or(true), "{}", message);
    }
    problems_.report(headline);
  }

  std::optional<bool> known_truth_of(ValueId condition) const {
    const Value& value = graph_[condition];
    if (!value.constant || value.type != TensorType{DType::kBool, {}}) return {};
    return *value.constant->data() != std::byte{};
  }

  void replay(const GenericNode& node) {
    Builder builder = builder_for(node.debug_handle);
    builder.wants_all_results = node.wants_all_results;
    Node call{node.op, node.arguments, {}};
    bool reads_squeezed = false;
    for_each_input(call, [&](ValueId& input) {
      if (input == kNoValue) return;
      reads_squeezed = reads_squeezed || is_squeezed_[index_of(input)];
      input = read(input, builder);
    });
    for (const auto& [position, items] : node.sized_arguments) sizes_.fill(call.arguments[position], items);

    const size_t first_node = graph_.nodes.size();
    const ValueIds results = results_of(node, std::move(call), builder);
    for (size_t index = 0; index < results.size(); ++index) {
      const ValueId tensor = node.outputs[index];
      if (tensor == kNoValue) continue;
      if (results[index] == kNoValue) {
        uncomputed_[tensor] = {node.op, index};
        continue;
      }
      const Traced value = builder[results[index]];
      sizes_.learn_from(tensor, value.shape());
      if ((reads_squeezed || node.op->name.starts_with("aten.squeeze.")) && generic_[tensor].has_type &&
          value.shape() != sizes_.type_of(tensor).shape)
        mark_squeezed(tensor);
      if (node.written != kNoValue) {
        write(node.written, tensor, value);
      } else {
        define(node, index, checked(value, tensor, index), first_node);
      }
    }
  }

  /// One for each of the node's outputs.
  ValueIds results_of(const GenericNode& node, Node call, Builder& builder) {
    const ValueId first = node.outputs.empty() ? kNoValue : node.outputs[0];
    ValueIds results;
    if (node.goes_by_parts) {
      std::vector<bool> is_complex;
      for_each_input(node, [&](ValueId input) {
        if (input != kNoValue) is_complex.push_back(generic_[input].is_complex);
      });
      results = call_on_complex(builder, call, is_complex);
    } else if (node.is_autocast && first != kNoValue) {
      results = call_in_autocast(std::move(call), sizes_.type_of(first).dtype, builder);
    } else {
      results = builder.call(*call.op, std::move(call.arguments));
    }
    // Numbers among the results have no place among the outputs.
    while (results.size() > node.outputs.size() && results.back() == kNoValue) results.pop_back();
    check(results.size() == node.outputs.size(), "gives {} results, but the file records {}", results.size(),
          node.outputs.size());
    if (first == kNoValue || results[0] == kNoValue) return results;
    if (node.takes_number) results[0] = builder[results[0]].to(sizes_.type_of(first).dtype);
    builder.name_result(results[0]);
    return results;
  }

  /// The source does not hold the casts that autocast makes. Where an operator cannot give the recorded dtype without
  /// them, they were there.
  ValueIds call_in_autocast(Node call, DType dtype, Builder& builder) {
    try {
      ValueIds results = builder.call(*call.op, call.arguments);
      if (builder[results.at(0)].dtype() == dtype) return results;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): if the dtypes were not the cause, it comes again
    }
    for_each_input(call, [&](ValueId& input) {
      if (input != kNoValue && is_float(graph_[input].type.dtype)) input = builder[input].to(dtype);
    });
    return builder.call(*call.op, call.arguments);
  }

  void define(const GenericNode& node, size_t output, ValueId value, size_t first_node) {
    const ValueId tensor = node.outputs[output];
    const ValueId base = node.bases.empty() ? kNoValue : node.bases[std::min(output, node.bases.size() - 1)];
    if (!sizes_.shares_storage(node.sharing, base, tensor)) return aliases_.define(tensor, value);
    check(aliases_.is_defined(base), "the graph uses {} before it is defined", generic_[base].name);
    if (!node.goes_by_parts) return aliases_.define_view(tensor, base, value, graph_, first_node);
    aliases_.define(tensor, value);
    aliases_.freeze(tensor);
    aliases_.freeze(base);
  }

  /// `result` is the tensor as which an in-place operator returns its target.
  void write(ValueId target, ValueId result, Traced value) {
    const TensorType type = value.builder()[read(target, value.builder())].type();
    if (is_squeezed_[index_of(target)]) mark_squeezed(result);
    value = checked(value.to(type.dtype).expand(type.shape), result, 0);
    aliases_.write(target, value, value.builder());
    aliases_.define_view(result, target, value, graph_, graph_.nodes.size());
  }

  void mark_squeezed(ValueId tensor) {
    check(!generic_[tensor].has_size_readers,
          "the model reads a size of a tensor from which a squeeze dropped a free dim of 1");
    is_squeezed_[index_of(tensor)] = true;
  }

  /// The precision of a norm's statistics, which come after its result, depends on the device.
  Traced checked(Traced value, ValueId tensor, size_t index) {
    if (!generic_[tensor].has_type) return value;
    TensorType expected = sizes_.type_of(tensor);
    if (is_squeezed_[index_of(tensor)]) expected.shape = value.shape();
    if (index > 0 && is_float(value.dtype()) && is_float(expected.dtype)) value = value.to(expected.dtype);
    if (value.type() != expected)
      fail("Ferrule makes this {}, but PyTorch recorded {}", value.type().to_string(), expected.to_string());
    return value;
  }

  const GenericGraph& generic_;
  Sizes sizes_;
  Graph graph_;
  Aliases aliases_;
  CompositeTypes composite_types_;
  /// The record assumes that no free dim is 1. If one is, a squeeze drops it, and these tensors have other shapes.
  std::vector<bool> is_squeezed_;
  std::map<ValueId, std::pair<const Operator*, size_t>> uncomputed_;  ///< results that their rule left out
  Problems problems_;
};

}  // namespace

Graph specialize(const GenericGraph& generic, const Shapes& shapes) {
  return Specializer(generic, bind_symbols(generic, shapes)).run({}, kHasUnsupportedOperators);
}

Graph specialize(const GenericGraph& generic, std::span<const TensorType> inputs, Symbols symbols,
                 std::string_view headline) {
  return Specializer(generic, std::move(symbols)).run(inputs, headline);
}

}  // namespace ferrule::core
