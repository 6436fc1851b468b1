// The forms of `ferrule explain`.
#pragma once

#include <map>
#include "text.hpp"

namespace ferrule::presentation {

/// "70 nodes in 4 partitions: onednn 66, cpu 4"
std::string headline_of(const std::vector<NodeInfo>& nodes);

Json json_of(const NodeInfo& node);

Text explanation_text(const std::vector<NodeInfo>& nodes);
Json explanation_json(const std::vector<NodeInfo>& nodes);
/// One HTML page that needs no other file. It shows the times of the nodes that have one, by their names.
std::string explanation_page(const std::vector<NodeInfo>& nodes, std::string_view title,
                             const std::map<std::string, double>& milliseconds = {});

}  // namespace ferrule::presentation
