// The first release placed some nodes where they can give wrong numbers, and its files hold those placements.
#pragma once

#include <string>

#include "core/program/model.hpp"
#include "host/backends/backend_set.hpp"

namespace ferrule::host {

/// Why one of the model's stored lowerings must be made anew, or nothing. Its backends must be installed.
std::string flaw_of(const core::Lowering& stored, const core::Model& model, BackendSet& backends);

}  // namespace ferrule::host
