// Lets a decomposition read like the formula that it is.
#pragma once

#include <concepts>
#include <limits>

#include "core/operators/builder.hpp"

namespace ferrule::core {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

template <class T>
concept Number = std::is_arithmetic_v<T>;

inline Traced operator-(Traced x) { return x.call("aten.neg.default"); }
Traced operator-(Number auto left, Traced right) { return right.call("aten.rsub.Tensor", {left}); }
Traced operator/(Number auto left, Traced right) { return right.builder().call("aten.div.Tensor", {left, right}); }
inline Traced operator<(Traced left, Argument right) { return left.call("aten.lt.Tensor", {std::move(right)}); }
inline Traced operator>(Traced left, Argument right) { return left.call("aten.gt.Tensor", {std::move(right)}); }
inline Traced operator<=(Traced left, Argument right) { return left.call("aten.le.Tensor", {std::move(right)}); }
inline Traced operator>=(Traced left, Argument right) { return left.call("aten.ge.Tensor", {std::move(right)}); }
inline Traced equals(Traced left, Argument right) { return left.call("aten.eq.Tensor", {std::move(right)}); }
inline Traced differs(Traced left, Argument right) { return left.call("aten.ne.Tensor", {std::move(right)}); }
inline Traced operator&(Traced left, Traced right) { return left.call("aten.bitwise_and.Tensor", {right}); }
inline Traced operator|(Traced left, Traced right) { return left.call("aten.bitwise_or.Tensor", {right}); }
inline Traced operator~(Traced x) { return x.call("aten.bitwise_not.default"); }

inline Traced where(Traced condition, Argument chosen, Argument otherwise) {
  return condition.call("aten.where.self", {std::move(chosen), std::move(otherwise)});
}
inline Traced clamp(Traced x, Argument low, Argument high = None{}) {
  return x.call("aten.clamp.default", {std::move(low), std::move(high)});
}
inline Traced maximum(Traced left, Traced right) { return left.call("aten.maximum.default", {right}); }
inline Traced minimum(Traced left, Traced right) { return left.call("aten.minimum.default", {right}); }
inline Traced pow(Traced x, Argument exponent) { return x.call("aten.pow.Tensor_Scalar", {std::move(exponent)}); }
inline Traced abs(Traced x) { return x.call("aten.abs.default"); }
inline Traced floor(Traced x) { return x.call("aten.floor.default"); }
inline Traced exp(Traced x) { return x.call("aten.exp.default"); }
inline Traced expm1(Traced x) { return x.call("aten.expm1.default"); }
inline Traced log(Traced x) { return x.call("aten.log.default"); }
inline Traced log1p(Traced x) { return x.call("aten.log1p.default"); }
inline Traced sqrt(Traced x) { return x.call("aten.sqrt.default"); }
inline Traced sin(Traced x) { return x.call("aten.sin.default"); }
inline Traced cos(Traced x) { return x.call("aten.cos.default"); }
inline Traced tanh(Traced x) { return x.call("aten.tanh.default"); }
inline Traced sigmoid(Traced x) { return x.call("aten.sigmoid.default"); }
inline Traced is_nan(Traced x) { return differs(x, x); }
inline Traced is_infinite(Traced x) { return x.call("aten.isinf.default"); }

/// None and the empty list mean every dim.
inline Traced sum(Traced x, Argument dims, bool keeps_dims = false) {
  return x.call("aten.sum.dim_IntList", {std::move(dims), keeps_dims});
}
inline Traced mean(Traced x, Argument dims, bool keeps_dims = false) {
  return x.call("aten.mean.dim", {std::move(dims), keeps_dims});
}
inline Traced matmul(Traced left, Traced right) { return left.call("aten.matmul.default", {right}); }

inline Traced flat(Traced x) { return x.view({element_count(x.shape())}); }
inline Traced select(Traced x, int64_t dim, int64_t index) { return x.call("aten.select.int", {dim, index}); }
inline Traced move_dim(Traced x, int64_t from, int64_t to) { return x.call("aten.movedim.intlist", {from, to}); }
inline Traced gather(Traced x, int64_t dim, Traced index) { return x.call("aten.gather.default", {dim, index}); }
inline Traced cat(Builder& builder, ValueIds parts, int64_t dim) {
  return builder.call("aten.cat.default", {std::move(parts), dim});
}
inline Traced stack(Builder& builder, ValueIds parts, int64_t dim) {
  return builder.call("aten.stack.default", {std::move(parts), dim});
}
inline Traced arange(Builder& builder, int64_t count) { return builder.call("aten.arange.default", {count}); }
inline Traced full(Builder& builder, Shape shape, const Argument& value, DType dtype) {
  return builder.tensor_of(value, dtype).expand(std::move(shape));
}

/// The sizes from `first` up to `end`.
inline Shape sizes_of(Traced x, int64_t first, int64_t end) {
  if (first < 0 || first > end || end > x.rank()) throw Error("a tensor has too few dims");
  return {x.shape().begin() + first, x.shape().begin() + end};
}

inline Shape joined(Shape shape, const Shape& more) {
  shape.insert(shape.end(), more.begin(), more.end());
  return shape;
}

/// Views the tensor with `sizes` in place of the dims from `first` up to `end`.
inline Traced replace_dims(Traced x, int64_t first, int64_t end, const Shape& sizes) {
  return x.view(joined(joined(sizes_of(x, 0, first), sizes), sizes_of(x, std::min(end, x.rank()), x.rank())));
}

/// A 0-d tensor counts as having one dim, for an operator that takes a dim.
inline Traced with_a_dim(Traced x) { return x.rank() == 0 ? x.view({1}) : x; }

/// Shapes a list so that it broadcasts along one dim of a tensor of that rank.
inline Traced along(Traced list, int64_t dim, int64_t rank) {
  if (dim < 0 || dim >= rank) throw Error("a tensor has too few dims");
  Shape shape(rank, 1);
  shape[dim] = element_count(list.shape());
  return list.view(shape);
}

}  // namespace ferrule::core
