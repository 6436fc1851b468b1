// Cases come in groups: one for each operator and dtype that the plugin declares, one for each family of large
// cases of those operators, and one of graphs for each dtype.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/graph/operator.hpp"
#include "host/conformance/case_maker.hpp"

namespace ferrule::conformance {

std::vector<std::string> groups_of(const PluginInfo& subject);

/// The group that the node belongs to: "aten.add.Tensor/float32".
std::string group_of(const core::Graph& graph, const core::Node& node);

/// Returns nothing if these choices make no case of the group.
std::optional<Case> make_case(const std::string& group, Choices& choices, const PluginInfo& subject,
                              const core::OperatorTable& custom_operators);

/// A case as in the groups of graphs, but of any length, and with any constant parts still to be folded.
std::optional<Case> make_graph_case(DType dtype, int most_operators, Choices& choices, const PluginInfo& subject);

}  // namespace ferrule::conformance
