// Keeps NaN away from backends that may lose it, which are those that do not declare FERRULE_PROPAGATES_NAN.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/graph/graph.hpp"
#include "host/backends/backend.hpp"

namespace ferrule::host {

class NanRules {
 public:
  explicit NanRules(const core::Graph& graph);

  /// Why the backend must not get the node, which may be a part of one of the graph's. By default such a backend gets
  /// no floats at all. One that the user named gets all but those that the model goes on to test for NaN.
  std::optional<std::string> objection_to(const Backend& backend, bool is_named, const core::Graph& graph,
                                          const core::Node& node) const;

 private:
  std::map<uint32_t, uint32_t> tests_;  ///< from a debug handle to that of a test which the node feeds, or is
};

}  // namespace ferrule::host
