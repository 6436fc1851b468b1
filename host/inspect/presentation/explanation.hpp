// The forms of `ferrule explain`.
#pragma once

#include "text.hpp"

namespace ferrule::presentation {

/// "70 nodes in 4 partitions: onednn 66, cpu 4"
std::string headline_of(const std::vector<NodeInfo>& nodes);

Json json_of(const NodeInfo& node);

Text explanation_text(const std::vector<NodeInfo>& nodes);
Json explanation_json(const std::vector<NodeInfo>& nodes);
/// One HTML page that needs no other file.
std::string explanation_page(const std::vector<NodeInfo>& nodes, std::string_view title);

}  // namespace ferrule::presentation
