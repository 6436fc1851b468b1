// Steps that move elements.
#pragma once

#include <span>
#include <vector>

#include "kernels/steps/step_list.hpp"

namespace ferrule::kernels::steps {

/// The operand itself if it is a whole buffer in that order, else a copy that is.
Operand in_order(StepList& steps, const Operand& operand, const DimOrder& order);
Operand in_c_order(StepList& steps, const Operand& operand);

Operand reshaped(StepList& steps, const Operand& operand, const Shape& shape);
inline Operand permuted(const Operand& operand, const std::vector<int64_t>& dims) {
  return operand.with(operand.view.permuted(dims));
}
Operand reversed(const Operand& operand, int64_t dim);

Operand concatenate(StepList& steps, const std::vector<Operand>& parts, int64_t dim);

/// A tensor of that shape and order, with the operand's first element at `start` and the 0-d `filler` around.
Operand pad(StepList& steps, const Operand& operand, const Operand& filler, const Shape& start, const Shape& shape,
            const DimOrder& order);

/// Rows of `values` [batch, count, width] by `indices` [batch, picks]. An index out of range is an error.
Operand gather(StepList& steps, const Operand& values, const Operand& indices);
/// The reverse: `values` with those rows replaced by `rows` [batch, picks, width].
Operand scatter(StepList& steps, const Operand& values, const Operand& indices, const Operand& rows);

}  // namespace ferrule::kernels::steps
