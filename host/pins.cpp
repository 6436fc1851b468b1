#include "host/pins.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/operator.hpp"

namespace ferrule::host {
namespace {

/// Whether the dotted name is the subject, or lies inside it.
bool is_within(std::string_view name, std::string_view subject) {
  return !subject.empty() && name.starts_with(subject) &&
         (name.size() == subject.size() || name[subject.size()] == '.');
}

}  // namespace

void add_pin(Candidates& candidates, const core::Graph& graph, const std::string& subject, const Backend& backend) {
  const auto index =
      static_cast<size_t>(std::ranges::find(candidates.backends, &backend) - candidates.backends.begin());
  if (index == candidates.backends.size()) {
    candidates.backends.push_back(&backend);
    ++candidates.only_pinned;
  }
  bool has_nodes = false;
  for (const core::Node& node : graph.nodes) {
    const core::Origin& origin = graph.origins[node.debug_handle];
    if (!is_within(origin.module_path, subject) && !is_within(origin.target, subject) &&
        !is_within(node.op->name, subject))
      continue;
    candidates.pins[node.debug_handle] = index;
    has_nodes = true;
  }
  core::check(has_nodes, "the pin '{}' is no module or operator of the model; `ferrule explain` lists those", subject);
}

}  // namespace ferrule::host
