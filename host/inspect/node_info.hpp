#pragma once

#include <vector>

#include "core/program/model.hpp"
#include "ferrule/reports.hpp"

namespace ferrule::host {

inline TensorInfo info_of(const core::Value& value) { return {value.name, value.type.dtype, value.type.shape}; }

/// One for each node of the lowering's graph.
std::vector<NodeInfo> describe_nodes(const core::Lowering& lowering);

}  // namespace ferrule::host
