#include "core/generic/aliases.hpp"

#include <algorithm>
#include <utility>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

Traced follow(const Node& step, Traced base) {
  return base.call(step.op->name, {step.arguments.begin() + 1, step.arguments.end()});
}

/// The new value of `base` once its view through the path holds `value`.
Traced write_through(const std::vector<const Node*>& path, Traced base, Traced value) {
  std::vector<Traced> bases{base};
  for (const Node* step : path) bases.push_back(follow(*step, bases.back()));
  for (size_t index = path.size(); index-- > 0;) {
    const Node& step = *path[index];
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

std::vector<const Node*> Aliases::path_of(const View& view) {
  std::vector<const Node*> path;
  for (const Link* link = view.last_link; link != nullptr; link = link->before) path.push_back(link->node);
  std::ranges::reverse(path);
  return path;
}

void Aliases::define(ValueId tensor, ValueId value) {
  tensors_[index_of(tensor)] = {&storages_.emplace_back(Storage{value}), value, value};
}

void Aliases::define_view(ValueId tensor, ValueId base, ValueId value, const Graph& graph, size_t first_node) {
  View view = tensors_[index_of(base)];
  std::vector<const Node*> backwards;
  ValueId wanted = value;
  for (size_t index = graph.nodes.size(); wanted != view.value && index-- > first_node;) {
    const Node& node = graph.nodes[index];
    if (node.outputs.front() != wanted) continue;
    backwards.push_back(&node);
    wanted = node.first_input();
  }
  for (auto node = backwards.rbegin(); node != backwards.rend(); ++node)
    view.last_link = &links_.emplace_back(Link{*node, view.last_link});
  view.value = value;
  tensors_[index_of(tensor)] = view;
}

ValueId Aliases::read(ValueId tensor, Builder& builder) {
  View& view = tensors_[index_of(tensor)];
  if (view.seen != view.storage->value && !builder[view.value].is_empty()) {
    view.value = view.seen = view.storage->value;
    for (const Node* step : path_of(view)) view.value = follow(*step, builder[view.value]);
  }
  return view.value;
}

void Aliases::write(ValueId tensor, ValueId value, Builder& builder) {
  View& view = tensors_[index_of(tensor)];
  check(!view.storage->is_frozen, "cannot write to a tensor that has a complex view");
  view.storage->is_written = true;
  if (builder[value].is_empty()) return;
  view.seen = view.storage->value = write_through(path_of(view), builder[view.storage->value], builder[value]);
  view.value = value;
}

}  // namespace ferrule::core
