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

}  // namespace ferrule::host
