#pragma once

#include <functional>

#include "core/program/model.hpp"
#include "host/backends/backend_set.hpp"

namespace ferrule::host::executorch {

/// Throws unless ExecuTorch could run such a model, whatever its nodes are.
void check_is_expressible(const core::Model& model);

/// The lowering must have only delegates and kernel_library(). Throws a list of all that cannot be expressed.
void write_pte(const core::Lowering& lowering, BackendSet& backends, const std::function<void(core::Parts)>& sink);

}  // namespace ferrule::host::executorch
