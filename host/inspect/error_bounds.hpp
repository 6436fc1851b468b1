// How far rounding can move each element of a graph's results. The bound of an element comes only from the numbers that
// go into it, so a large value elsewhere in the tensor hides nothing.
//
// The host does no arithmetic on tensors, so the bounds are more nodes of the same graph, for a backend to run.
#pragma once

#include <optional>
#include <vector>

#include "core/graph/graph.hpp"

namespace ferrule::host {

/// The errors that a sound backend may make in one precision. docs/conformance.md gives the reasons for the figures.
struct Rounding {
  double step;      ///< of one arithmetic operation, relative to its result
  double sum;       ///< of a sum, relative to the magnitudes of its terms, and of a function that is approximated
  double smallest;  ///< A result below this may be flushed to zero.
  double result;    ///< more for each operator, relative to the final result

  static Rounding of(DType precision);
};

/// Splits the graph's composites into primitives, and appends the nodes that compute a bound for each output. A bound
/// has the output's shape and is float32 or float64. It is missing if the output must be exact, and is infinite or NaN
/// where the terms overflow. `float32_as` is the dtype in which the backend computes float32.
std::vector<std::optional<core::ValueId>> append_error_bounds(core::Graph& graph, const Rounding& rounding,
                                                              DType float32_as);

}  // namespace ferrule::host
