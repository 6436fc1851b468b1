// A tensor of the graph being built, with TOSA's operators as functions. Those that would change nothing add nothing.
#pragma once

#include <vector>

#include "builder.hpp"

namespace ferrule::tosa {

class Term {
 public:
  Term(Builder& builder, TensorId id) : builder_(&builder), id_(id) {}

  operator TensorId() const { return id_; }
  Builder& builder() const { return *builder_; }
  Type type() const { return (*builder_)[id_].type; }
  const Ints& shape() const { return (*builder_)[id_].shape; }
  int64_t rank() const { return std::ssize(shape()); }
  int64_t size(int64_t dim) const { return shape()[dim]; }

  /// Adds an operation with this as its first input.
  Term apply(Op op, std::vector<TensorId> rest = {}, Attributes attributes = {}, Type result = Type::UNKNOWN) const;

  /// Constants: of any shape, a list, a list of sizes, and a number of this type that broadcasts against this.
  Term constant(Type type, Ints new_shape, const std::vector<double>& numbers) const;
  Term list(Type type, const std::vector<double>& numbers) const;
  Term sizes(const Ints& numbers) const;
  Term number(double value) const;

  Term cast(Type result) const;
  Term clamp(double low, double high) const;

  Term reshape(const Ints& new_shape) const;
  /// As [the dims before, the dim, the dims after].
  Term around(int64_t dim) const;
  Term transpose(const Ints& dims) const;
  Term slice(int64_t dim, int64_t start, int64_t count, int64_t step = 1) const;
  /// With a pair for each dim.
  Term pad(const Ints& padding, double value) const;
  Term pad(int64_t dim, int64_t before, int64_t after, double value) const;
  Term tile(const Ints& counts) const;
  /// The elements at these positions of the dim: a constant list, or an INT32 tensor of one row.
  Term pick(int64_t dim, const Ints& positions) const;
  Term gather(int64_t dim, Term positions) const;

 private:
  Builder* builder_;
  TensorId id_;
};

Term operator+(Term left, Term right);
Term operator-(Term left, Term right);
Term operator*(Term left, Term right);
inline Term operator+(Term left, double right) { return right == 0 ? left : left + left.number(right); }
inline Term operator*(Term left, double right) { return left * left.number(right); }

/// Rounds a float towards zero.
Term truncate(Term x);

Term concatenate(std::vector<Term> parts, int64_t dim);

/// Computes a formula of several operators on a 16-bit float in float32, as PyTorch does.
template <class Formula, class... Rest>
Term in_float32(const Formula& formula, Term first, Rest... rest) {
  if (!is_float(first.type())) return formula(first, rest...);
  const Term wide = first.cast(Type::FP32);
  return formula(wide, rest.cast(Type::FP32)...).cast(first.type());
}

}  // namespace ferrule::tosa
