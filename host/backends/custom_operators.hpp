#pragma once

#include <memory>

#include "core/graph/operator.hpp"
#include "host/backends/backend.hpp"

namespace ferrule::host {

/// A backend with default options and services of its own.
struct DefaultBackend {
  explicit DefaultBackend(const PluginLibrary& library) : backend(library, {}, services) {}

  Services services{Options{}};
  Backend backend;
};

/// The operators that the backend declares with a shape rule. They keep it alive. Throws for a bad declaration.
core::OperatorTable custom_operators_of(const std::shared_ptr<const DefaultBackend>& owner);

inline constexpr std::string_view kPayloadFile = "ferrule.payload_file.default";

/// The one node of a model that was read from a file in a backend's own format. No backend has a visitor for it.
core::Operator payload_file_operator();

}  // namespace ferrule::host
