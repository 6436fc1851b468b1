// The arithmetic of scales and zero points in integer nodes.
#pragma once

#include <vector>

#include "lowering.hpp"

namespace ferrule::tosa {

/// The value's quantization as it applies to its tensor inside the graph.
Quantization quantization_of(Value value);

/// The zero point of an operand of an integer node, and 0 for one of any other.
double zero_point_of(const Node& node, Value value);

/// (input - input_zero) * scale + output_zero, rounded and saturated. Several scales run along the last dim.
Term rescale(Term input, const std::vector<double>& scales, int64_t input_zero, Type result, int64_t output_zero);

/// The value's term in INT32, less its zero point and times the factor.
Term widen(Term term, Value value, double factor = 1);

/// Brings integers whose zero is 0, and whose steps are `scales`, to the result's quantization and range.
Term quantize_as(Value result, Term sums, std::vector<double> scales);

/// These two bring the term of a quantized value to the result's scale and zero point, and then into its range.
Term requantize(Term term, Value value, Value result);
Term clamp_to_range(Term term, Value result);

/// Both of those in an integer node, and nothing in any other.
Term as_result(const Node& node, Term term, Value value);

/// A scale at which two quantized values can be added in INT32 with no loss that matters.
double common_scale(Value left, Value right);

}  // namespace ferrule::tosa
