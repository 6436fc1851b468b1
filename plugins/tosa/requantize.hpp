// The arithmetic of scales and zero points in integer nodes.
#pragma once

#include <optional>
#include <vector>

#include "node_writer.hpp"

namespace ferrule::tosa {

/// The value's quantization as it applies to its tensor inside the graph.
Quantization quantization_of(Value value);

/// The zero point of an operand of an integer node, and 0 for one of any other.
double zero_point_of(const Node& node, Value value);

/// The largest magnitude of a quantized value's integers, less their zero point.
double reach_of(Value value);

/// (input - input_zero) * scale + output_zero, rounded and saturated. Several scales run along the last dim. TOSA
/// leaves the result undefined far past saturation, so the node is declined if `reach`, the largest magnitude of input
/// - input_zero, can get there. By default that is what the input's type holds.
Term rescale(Term input, const std::vector<double>& scales, int64_t input_zero, Type result, int64_t output_zero,
             std::optional<double> reach = {});

/// The value's term in INT32, less its zero point and times the factor.
Term widen(Term term, Value value, double factor = 1);

/// Brings integers whose zero is 0, and whose steps are `scales`, to the result's quantization and range. None
/// is larger than `reach`.
Term quantize_as(Value result, Term sums, std::vector<double> scales, double reach);

/// These two bring the term of a quantized value to the result's scale and zero point, and then into its range.
Term requantize(Term term, Value value, Value result);
Term clamp_to_range(Term term, Value result);

/// Both of those in an integer node, and nothing in any other.
Term as_result(const Node& node, Term term, Value value);

/// What the INT32 arithmetic of element-wise nodes stays below.
inline constexpr double kElementwiseReach = 0x1p30;

/// A scale at which two quantized values can be added in INT32 with no loss that matters.
double common_scale(Value left, Value right);

}  // namespace ferrule::tosa
