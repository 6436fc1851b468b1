// A file in a backend's own format, such as a .tosa from another compiler, as a model of one node.
#pragma once

#include <optional>

#include "core/program/model.hpp"
#include "host/backends/registry.hpp"

namespace ferrule::host {

/// Asks each plugin with the file-reader extension. Returns nothing if none knows the format.
std::optional<core::Model> read_payload_file(const core::Buffer& file, const Registry& registry);

}  // namespace ferrule::host
