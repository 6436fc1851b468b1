#include "core/generic/aliases.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

Traced follow(const Node& step, Traced base) {
  return base.call(step.op->name, {step.arguments.begin() + 1, step.arguments.end()});
}

/// The new value of `base` once its view through the path holds `value`.
Traced write_through(std::span<const Node> path, Traced base, Traced value) {
  std::vector<Traced> bases{base};
  for (const Node& step : path) bases.push_back(follow(step, bases.back()));
  for (size_t index = path.size(); index-- > 0;) {
    const Node& step = path[index];
    if (step.op->name == "aten.view.default") {
      value = value.view(bases[index].shape());
    } else if (step.op->name == "aten.permute.default") {
      value = value.permute(inverse_of(std::get<Ints>(step.argument("dims"))));
    } else if (step.op->name == "aten.index_select.default") {
      value = bases[index].call("aten.index_copy.default", {step.argument("dim"), step.argument("index"), value});
    } else {
      check(step.op->name == "aten.slice.Tensor", "cannot write through {}", step.op->name);
      std::vector<Argument> arguments = step.arguments;
      arguments.front() = value;
      value = bases[index].call("aten.slice_scatter.default", std::move(arguments));
    }
  }
  return value;
}

}  // namespace

Aliases::Name& Aliases::find(const std::string& name) {
  const auto found = names_.find(name);
  check(found != names_.end(), "the graph uses {} before it is defined", name);
  return found->second;
}

std::vector<Node> Aliases::path_of(const Name& name) {
  std::vector<Node> path;
  for (const Step* step = name.last_step; step != nullptr; step = step->before) path.push_back(step->node);
  std::ranges::reverse(path);
  return path;
}

void Aliases::define(const std::string& name, ValueId value) {
  names_[name] = {std::make_shared<Storage>(Storage{value}), value, value, {}};
}

void Aliases::define_view(const std::string& name, const std::string& base, ValueId value, const Graph& graph,
                          size_t first_node) {
  Name view = find(base);
  std::vector<const Node*> backwards;
  ValueId wanted = value;
  for (size_t index = graph.nodes.size(); wanted != view.value && index-- > first_node;) {
    const Node& node = graph.nodes[index];
    if (node.outputs.front() != wanted) continue;
    backwards.push_back(&node);
    wanted = node.inputs().front();
  }
  for (auto node = backwards.rbegin(); node != backwards.rend(); ++node)
    view.last_step = &steps_.emplace_back(Step{**node, view.last_step});
  view.value = value;
  names_[name] = std::move(view);
}

ValueId Aliases::read(const std::string& name, Builder& builder) {
  Name& entry = find(name);
  if (entry.seen != entry.storage->value && !builder[entry.value].is_empty()) {
    entry.value = entry.seen = entry.storage->value;
    for (const Node& step : path_of(entry)) entry.value = follow(step, builder[entry.value]);
  }
  return entry.value;
}

void Aliases::write(const std::string& name, ValueId value, Builder& builder) {
  Name& entry = find(name);
  check(!entry.storage->is_frozen, "cannot write to a tensor that has a complex view");
  entry.storage->is_written = true;
  if (builder[value].is_empty()) return;
  entry.seen = entry.storage->value = write_through(path_of(entry), builder[entry.storage->value], builder[value]);
  entry.value = value;
}

}  // namespace ferrule::core
