// The host's side of FerruleDelegate.
#pragma once

#include "core/graph/uses.hpp"
#include "host/backends/backend_set.hpp"
#include "host/executorch/tensors.hpp"

namespace ferrule::host::executorch {

/// Adds the options that the named backends want for their delegates. Throws for a backend that has no delegate.
Options with_delegate_options(Options options, const std::shared_ptr<const Registry>& registry);

void call_delegate(Tensors& tensors, const Backend& backend, const core::Uses& uses, const core::Partition& partition);

}  // namespace ferrule::host::executorch
