#pragma once

#include "core/operators/builder.hpp"

namespace ferrule::core {

/// Casts `self` to the type that a sum or a product is made in. Backends see that as `dtype` too.
Traced cast_for_sum(Call& call);

}  // namespace ferrule::core
