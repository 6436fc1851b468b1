// Factorisations of batches of matrices, on the one primitive that computes them all. Everything here is in float64.
#pragma once

#include "core/operators/builder.hpp"

namespace ferrule::core {

/// The rule of ferrule.linear_algebra.default. It takes [batch, m, n], and for some functions a second such tensor. For
/// each matrix it gives one row, in which the function's results follow each other in C order, with k = min(m, n):
///
///   lu                     L and U in one [m, n], LAPACK's pivots [k], the order of the rows [m], and its info
///   cholesky               L [n, n] from the lower triangle, and LAPACK's info
///   qr                     R and the reflectors in one [m, n], and their factors [k]
///   reflect                the first n columns of the reflectors' product, for the factors in `other`, [batch, k, 1]
///   pivot                  the column `self` with its rows swapped as LAPACK's pivots in `other` say
///   lower, upper           the solution of that triangle for the columns of `other`
///   eigh, eigvalsh         from the lower triangle, the values [n] in rising order, and for eigh the vectors [n, n]
///   svd, svd_full, svdvals the values [k] in falling order, and but for svdvals U and V transposed
///   exp                    the exponential [n, n]
Results linear_algebra(Call& call);

/// The function's results, each with the batch dims of the operands.
std::vector<Traced> factors_of(const char* function, Traced matrices, std::optional<Traced> other = {});

/// In float64. Throws unless it is a float tensor with at least two dims.
Traced as_matrices(Traced tensor);
inline Traced transposed(Traced matrices) { return matrices.transpose(-2, -1); }
Traced diagonal_of(Traced matrices);
/// Has the last two dims of `like`.
Traced identity_like(Traced like);
Shape batch_of(Traced matrices);

struct LuFactors {
  explicit LuFactors(Traced matrices);
  /// From LAPACK's form. Then there is no `info`.
  LuFactors(Traced packed, Traced pivots);

  /// X in A X = B, or with `transposes` in A^T X = B.
  Traced solve(Traced right_side, bool transposes = false) const;
  /// The determinant is the product of these.
  Traced signed_diagonal() const;

  Traced packed;
  Traced pivots;  ///< int32, counted from 1
  Traced order;   ///< Row i of L U is row order[i] of A.
  Traced info;    ///< int32: the place, from 1, of the first zero on the diagonal, or else 0
};

Traced solve_triangle(Traced matrices, Traced right_side, bool is_upper, bool has_unit_diagonal = false);

}  // namespace ferrule::core
