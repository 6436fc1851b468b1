// What becomes of the lowerings that a file holds, given today's options and plugins.
#pragma once

#include <string>

#include "core/program/model.hpp"
#include "host/backends/backend_set.hpp"

namespace ferrule::host {

/// True if the options ask for nothing that the stored lowerings were not made with.
bool keeps_lowerings(const core::Model& model, const Options& options);

/// Adds the stored compile-time options that the user did not set and the installed plugins still have.
Options with_stored_options(Options options, const core::Model& model, const Registry& registry);

/// Makes its backends, or throws.
void check_is_installed(const core::Lowering& stored, BackendSet& backends);

/// The first release placed some nodes where they can give wrong numbers. Says why one of the model's lowerings must be
/// made anew for that, or nothing. Its backends must be installed.
std::string flaw_of(const core::Lowering& stored, const core::Model& model, BackendSet& backends);

}  // namespace ferrule::host
