#pragma once

#include "core/operators/builder.hpp"

namespace ferrule::core {

/// If the node takes or gives int64 indices, appends the same node on int32 ones, with the conversions around it, and
/// returns true. An index that is out of range stays so.
bool call_with_narrow_indices(Builder& builder, const Node& node);

}  // namespace ferrule::core
