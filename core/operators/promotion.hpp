// PyTorch's type promotion and broadcasting, and the checks on operands that rules share.
#pragma once

#include <initializer_list>

#include "core/operators/builder.hpp"

namespace ferrule::core {

DType promote(DType left, DType right);

/// The dtype that tensors and numbers are brought to. None is passed over.
DType promoted_dtype(const Graph& graph, std::initializer_list<Argument> operands);

/// The same for a call's first two arguments.
DType operand_dtype(Call& call);

/// float32 in place of an integer type or bool.
inline DType as_float(DType dtype) { return is_float(dtype) ? dtype : DType::kFloat32; }

inline bool is_16_bit_float(DType dtype) { return is_float(dtype) && size_of(dtype) == 2; }

/// PyTorch rounds the operands of an element-wise operator to their promoted dtype, with one exception: a single
/// number that multiplies or divides 16-bit floats from the right stays in float32. Returns the dtype to bring the
/// call's second argument to.
DType factor_dtype(Call& call, DType promoted);

Shape broadcast_shapes(const Shape& left, const Shape& right);

/// Turns the arguments from `first` on, `count` of them, into tensors of the dtype. Returns their broadcast shape.
Shape unify_operands(Call& call, DType dtype, size_t first = 0, size_t count = 2);

/// These return their argument, or throw.
Traced expect_float(Traced tensor);
Traced expect_number(Traced tensor);
Traced expect_index_list(Traced index);

}  // namespace ferrule::core
