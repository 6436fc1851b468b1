// The calls that an exported node needs around it, where its result depends on more than its arguments say.
#pragma once

#include "core/formats/pt2/translation.hpp"

namespace ferrule::core {

/// Appends the node, with these if it needs them: the calls that turn masks into indices, those that count its result
/// first, and the one that moves the random state on.
void append_call(Translation& translation, GenericNode node);

}  // namespace ferrule::core
