// Reads a float tensor as the dequantizing of integers, in whichever way that was written.
#pragma once

#include <optional>

#include "core/passes/rewriter.hpp"

namespace ferrule::core {

/// A matrix [rows, depth] is (integers - zero_points) * scales, with one of each for each group of a row's numbers.
struct Dequantized {
  Traced integers;                    ///< int8 or uint8, in any shape with the matrix's elements
  std::optional<Traced> scales;       ///< Both have one number, or one for each group, in any shape.
  std::optional<Traced> zero_points;  ///< certain to be whole numbers that the integers' dtype holds
  bool is_transposed = false;         ///< The integers are [depth, rows].
};

/// Whether the value is worked out from one constant.
bool is_fixed(Rewriter& graph, Traced value);

/// With `is_transposed`, the value is the matrix's transpose.
std::optional<Dequantized> as_dequantized(Rewriter& graph, Traced value, bool is_transposed = false);

}  // namespace ferrule::core
