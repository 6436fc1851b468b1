#include "host/compiler/pins.hpp"

#include <algorithm>
#include <set>

#include "core/data/check.hpp"
#include "core/operators/table.hpp"
#include "host/backends/names.hpp"

namespace ferrule::host {
namespace {

/// Whether the dotted name is the subject, or lies inside it.
bool is_within(std::string_view name, std::string_view subject) {
  return name.starts_with(subject) && (name.size() == subject.size() || name[subject.size()] == '.');
}

/// The subject as the model spells it. An operator may also be written as in Python or in a schema.
std::string meant_subject(const core::Graph& graph, const std::string& typed, bool is_stage) {
  std::set<std::string> subjects;
  const auto add = [&](const std::string& name) {
    for (size_t end = name.size(); end != 0 && end != std::string::npos; end = name.rfind('.', end - 1)) {
      if (!subjects.insert(name.substr(0, end)).second) return;
    }
  };
  const auto add_origin = [&](size_t handle) {
    add(graph.origins[handle].module_path);
    add(graph.origins[handle].target);
  };
  for (const core::Node& node : graph.nodes) {
    add_origin(node.debug_handle);
    add(node.op->name);
  }
  if (is_stage) {
    for (size_t handle = 0; handle < graph.origins.size(); ++handle) add_origin(handle);
    for (const auto& [name, op] : core::builtin_operators()) add(name);
  }
  const std::vector<std::string> known(subjects.begin(), subjects.end());
  if (std::string subject = meant_name(typed, known); subjects.contains(subject)) return subject;

  constexpr std::string_view kPythonPrefix = "torch.ops.";
  std::string dotted = plain_name(typed);
  if (dotted.starts_with(kPythonPrefix)) dotted.erase(0, kPythonPrefix.size());
  if (const size_t colons = dotted.find("::"); colons != std::string::npos)
    dotted = fmt::format("{}.{}", dotted.substr(0, colons), dotted.substr(colons + 2));
  dotted = meant_name(dotted, known);
  core::check(subjects.contains(dotted),
              "the pin '{}' is no module or operator of the model; `ferrule explain` lists those", typed);
  return dotted;
}

}  // namespace

void add_pin(Candidates& candidates, const core::Graph& graph, const std::string& subject, const Backend& backend,
             bool is_stage) {
  const auto index =
      static_cast<size_t>(std::ranges::find(candidates.backends, &backend) - candidates.backends.begin());
  if (index == candidates.backends.size()) {
    candidates.backends.push_back(&backend);
    ++candidates.only_pinned;
  }
  const std::string meant = meant_subject(graph, subject, is_stage);
  for (const core::Node& node : graph.nodes) {
    const core::Origin& origin = graph.origins[node.debug_handle];
    if (is_within(origin.module_path, meant) || is_within(origin.target, meant) || is_within(node.op->name, meant))
      candidates.pins[node.debug_handle] = index;
  }
}

}  // namespace ferrule::host
