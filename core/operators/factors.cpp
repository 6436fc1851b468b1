#include "core/operators/factors.hpp"

#include <algorithm>

#include "core/data/check.hpp"
#include "core/operators/notation.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

/// Of the results for one matrix. `other` is the shape of the second operand's.
Shapes shapes_of_factors(const std::string& function, int64_t m, int64_t n, const std::optional<Shape>& other) {
  const int64_t k = std::min(m, n);
  if (other) {
    if (function == "reflect" && m >= n && (*other)[0] <= n && (*other)[1] == 1) return {{m, n}};
    if (function == "pivot" && n == 1 && (*other)[0] <= m && (*other)[1] == 1) return {{m}};
    check((function == "lower" || function == "upper") && m == n && (*other)[0] == n, "cannot solve [{}, {}] for {}", m,
          n, *other);
    return {*other};
  }
  if (function == "lu") return {{m, n}, {k}, {m}, {}};
  if (function == "qr") return {{m, n}, {k}};
  if (function == "svd") return {{k}, {m, k}, {k, n}};
  if (function == "svd_full") return {{k}, {m, m}, {n, n}};
  if (function == "svdvals") return {{k}};
  check(m == n, "needs square matrices, not [{}, {}]", m, n);
  if (function == "cholesky") return {{n, n}, {}};
  if (function == "eigh") return {{n}, {n, n}};
  if (function == "eigvalsh") return {{n}};
  check(function == "exp", "there is no function {}", function);
  return {{n, n}};
}

std::optional<Shape> matrix_shape_of(const std::optional<Traced>& matrices) {
  return matrices ? std::optional(Shape{matrices->size(-2), matrices->size(-1)}) : std::nullopt;
}

}  // namespace

Results linear_algebra(Call& call) {
  const Traced self = call.self();
  const std::optional<Traced> other = call.optional_tensor("other");
  const auto fits = [&](Traced x) {
    return x.dtype() == DType::kFloat64 && x.rank() == 3 && x.size(0) == self.size(0);
  };
  check(fits(self) && fits(other.value_or(self)), "needs batches of float64 matrices");
  int64_t size = 0;
  for (const Shape& shape :
       shapes_of_factors(call.get<std::string>("function"), self.size(1), self.size(2), matrix_shape_of(other))) {
    check_shape(shape);
    size += element_count(shape);
  }
  return call.keep({DType::kFloat64, {self.size(0), size}});
}

std::vector<Traced> factors_of(const char* function, Traced matrices, std::optional<Traced> other) {
  const Shape batch = broadcast_shapes(batch_of(matrices), batch_of(other.value_or(matrices)));
  const auto in_one_batch = [&](Traced x) {
    return x.expand(joined(batch, {x.size(-2), x.size(-1)})).view({element_count(batch), x.size(-2), x.size(-1)});
  };
  const Traced first = in_one_batch(matrices);
  const Traced rows =
      first.call("ferrule.linear_algebra.default", {other ? Argument(in_one_batch(*other)) : None{}, function});
  std::vector<Traced> results;
  int64_t start = 0;
  for (const Shape& shape : shapes_of_factors(function, first.size(1), first.size(2), matrix_shape_of(other))) {
    results.push_back(rows.slice(1, start, start + element_count(shape)).view(joined(batch, shape)));
    start += element_count(shape);
  }
  return results;
}

Traced as_matrices(Traced tensor) {
  check(expect_float(tensor).rank() >= 2, "needs matrices, not {}", tensor.shape());
  return tensor.to(DType::kFloat64);
}

Traced diagonal_of(Traced matrices) { return matrices.call("aten.diagonal.default", {0, -2, -1}); }
Traced identity_like(Traced like) {
  return like.builder().call("aten.eye.m", {like.size(-2), like.size(-1), like.dtype()});
}
Shape batch_of(Traced matrices) { return sizes_of(matrices, 0, matrices.rank() - 2); }

LuFactors::LuFactors(Traced matrices) : packed(matrices), pivots(matrices), order(matrices), info(matrices) {
  const std::vector<Traced> factors = factors_of("lu", matrices);
  packed = factors[0];
  pivots = factors[1].to(DType::kInt32);
  order = factors[2].to(DType::kInt64);
  info = factors[3].to(DType::kInt32);
}

LuFactors::LuFactors(Traced packed, Traced pivots)
    : packed(packed),
      pivots(pivots),
      order(factors_of("pivot", arange(packed.builder(), packed.size(-2)).to(DType::kFloat64).unsqueeze(1),
                       pivots.to(DType::kFloat64).unsqueeze(-1))[0]
                .to(DType::kInt64)),
      info(pivots) {}

Traced LuFactors::solve(Traced right_side, bool transposes) const {
  const auto rows_in = [&](Traced x, Traced rows) {
    const Shape shape = joined(broadcast_shapes(batch_of(x), batch_of(packed)), {x.size(-2), x.size(-1)});
    return gather(x.expand(shape), -2, rows.unsqueeze(-1).expand(shape));
  };
  if (!transposes) return solve_triangle(packed, solve_triangle(packed, rows_in(right_side, order), false, true), true);
  const Traced factors = transposed(packed);
  const Traced permuted = solve_triangle(factors, solve_triangle(factors, right_side, false), true, true);
  return rows_in(permuted, order.call("aten.argsort.default"));
}

Traced LuFactors::signed_diagonal() const {
  const Traced diagonal = diagonal_of(packed);
  return where(equals(pivots, arange(packed.builder(), pivots.size(-1)) + 1), diagonal, -diagonal);
}

Traced solve_triangle(Traced matrices, Traced right_side, bool is_upper, bool has_unit_diagonal) {
  if (has_unit_diagonal) matrices = where(identity_like(matrices), 1, matrices);
  return factors_of(is_upper ? "upper" : "lower", matrices, right_side)[0];
}

}  // namespace ferrule::core
