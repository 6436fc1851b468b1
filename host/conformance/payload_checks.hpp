// A payload comes from a file, so a graph backend's load must trust none of it.
#pragma once

#include <span>

#include "host/backends/backend_set.hpp"

namespace ferrule::conformance {

/// Throws a Fault if the backend loads a part of one of the lowering's payloads.
void check_truncations(const core::Lowering& lowering, host::BackendSet& backends);

/// Changes a few words of the payloads, one at a time, and runs what still loads. Any result will do, and any error,
/// but no step outside the buffers.
void check_changed_words(const core::Lowering& lowering, std::span<const core::Tensor> inputs,
                         host::BackendSet& backends);

}  // namespace ferrule::conformance
