// The nodes that mark control flow in a generic graph, until split_into_stages() makes a flow of it.
//
//   kBranch(flag)             block  block  kEnd -> results
//   kWhile(carried)           block  block  kEnd -> results     the condition, then the body
//   kScan(carried, rows)      block         kEnd -> results     the carried values, then the stacked ones
//
// A block is kEnter -> its inputs, any nodes, and kYield(its results). It can read all that stands before it.
#pragma once

#include <optional>

#include "core/generic/generic_graph.hpp"

namespace ferrule::core {

enum class Control : uint8_t {
  kBranch,
  kWhile,
  kScan,
  kEnter,
  kYield,
  kEnd,
  kMeasure,  ///< The symbol takes the value of a 0-d tensor.
};

/// Each has the parameters `Tensor[] tensors, Tensor[] rows, int symbol`.
const Operator& operator_of(Control control);
std::optional<Control> control_of(const Operator* op);
std::optional<Control> control_called(std::string_view name);

}  // namespace ferrule::core
