// Steps for convolution, matrix products, pooling and reductions. Shapes are in PyTorch's order, with any strides.
//
// Floats are summed in float32, which is then the result's dtype. Integers are summed exactly: int16 operands, which
// must hold 9-bit numbers such as an int8 less its zero point, into int32, and int32 operands into int64.
#pragma once

#include <optional>

#include "kernels/reference/kernels.hpp"
#include "kernels/steps/step_list.hpp"
#include "kernels/window.hpp"

namespace ferrule::kernels::steps {

/// The bias has one element for each output channel.
Operand convolve(StepList& steps, const Convolution& convolution, const Operand& input, const Operand& weight,
                 const Operand& bias, const Shape& result);

/// [batch, rows, depth] by [batch, depth, columns]
Operand multiply_matrices(StepList& steps, const Operand& left, const Operand& right);

/// The result is float32 for a narrower float, int64 for an integer average, and otherwise of the input's dtype.
Operand pool(StepList& steps, const Pooling& pooling, const Operand& input);

/// Leaves the dim with size 1. The result has the input's dtype, or int64 for an index.
Operand reduce(StepList& steps, reference::Reduction reduction, const Operand& input, int64_t dim);

}  // namespace ferrule::kernels::steps
