// Composes simplification, placement, lowering and loading.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "host/backends/backend_set.hpp"
#include "host/runtime/plan.hpp"

namespace ferrule::host {

/// Starts the refusal of a node that the backend took in its dry run.
inline constexpr std::string_view kLoweringFailure = "it failed while lowering: ";

/// A lowering, with any steps that were prepared on the way to it.
struct Lowered {
  std::shared_ptr<const core::Lowering> lowering;
  std::map<uint32_t, Task> prepared;  ///< by first node
};

/// Departs from the usual placement, among the same backends.
struct Preference {
  std::string first;                       ///< a backend to go before the others, if any
  std::map<uint32_t, std::string> wishes;  ///< the backend to ask first, by debug handle
};

/// Folds batch norms and constants, with the arithmetic done by cpu and reference, and removes dead code.
void simplify(core::Graph& graph, BackendSet& backends);

/// Places and lowers the graph without calling any graph backend's executor. A backend that fails loses those nodes
/// to the next one, with a warning.
Lowered lower(const core::Graph& graph, BackendSet& backends, const std::vector<std::string>& named_backends,
              const std::vector<core::Pin>& pins = {}, const Preference& preference = {});

/// Prepares the remaining steps and loads the payloads. Throws Incompatible if placing the graph anew could help.
Plan load(Lowered lowered, BackendSet& backends);

}  // namespace ferrule::host
