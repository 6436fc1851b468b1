#include "core/generic/generic_graph.hpp"

#include <algorithm>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

class Validator {
 public:
  explicit Validator(const GenericGraph& graph) : graph_(graph) {}

  void run() const {
    check_graph_size(graph_.nodes.size(), graph_.tensors.size());
    check(graph_.origins.size() > 0, "the outputs have no source");
    check(graph_.exported_shapes.size() == graph_.inputs.size(), "an input has no exported shape");
    for (const SizeExpression& expression : graph_.sizes) expression.validate(graph_.symbols.size());
    for (const ShapeCondition& condition : graph_.conditions) sizes({condition.holds});
    for (const GenericTensor& tensor : graph_.tensors) {
      check(tensor.shape.size() <= FERRULE_MAX_RANK + 1 && tensor.strides.size() == tensor.shape.size(),
            "the strides of {} do not fit its shape", tensor.name);
      sizes(tensor.shape);
      sizes(tensor.strides);
    }
    for (const GenericInput& input : graph_.inputs) {
      tensor(input.tensor);
      tensor_or_none(input.update);
    }
    for (const GenericWeight& weight : graph_.weights) {
      tensor(weight.tensor);
      tensor_or_none(weight.update);
    }
    for (const GenericNode& entry : graph_.nodes) node(entry);
    for (const ValueId output : graph_.outputs) tensor(output);
    for (const Check& entry : graph_.checks) tensor(entry.condition);
  }

 private:
  void sizes(const SizeIds& ids) const {
    for (const SizeId id : ids) check(static_cast<size_t>(id) < graph_.sizes.size(), "a size is missing");
  }
  void tensor(ValueId id) const { check(index_of(id) < graph_.tensors.size(), "tensor {} is missing", index_of(id)); }
  void tensor_or_none(ValueId id) const {
    if (id != kNoValue) tensor(id);
  }

  void node(const GenericNode& node) const {
    check(node.debug_handle < graph_.origins.size(), "a node has no source");
    for (const ValueId output : node.outputs) tensor_or_none(output);
    if (!node.problem.empty()) return;
    check(node.op != nullptr && node.arguments.size() == node.op->parameters.size(), "a node lacks its arguments");
    for_each_input(node, [&](ValueId input) { tensor_or_none(input); });
    tensor_or_none(node.written);
    check(node.sharing <= Sharing::kIfSameLayout && (node.sharing == Sharing::kNever || !node.bases.empty()),
          "a view has no base");
    for (const ValueId base : node.bases) tensor(base);
    for (const auto& [position, items] : node.sized_arguments) {
      check(position < node.arguments.size(), "a node has no argument {}", position);
      const Argument& stand_in = node.arguments[position];
      check(items.size() == 1 || std::holds_alternative<Ints>(stand_in) || std::holds_alternative<Floats>(stand_in),
            "a number has {} sizes", items.size());
      sizes(items);
    }
  }

  const GenericGraph& graph_;
};

}  // namespace

void validate(const GenericGraph& graph) { Validator(graph).run(); }

}  // namespace ferrule::core
