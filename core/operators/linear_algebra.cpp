// Solutions, inverses, determinants and the other functions of a matrix that come from its factors.
#include <algorithm>
#include <numeric>

#include "core/operators/factors.hpp"
#include "core/operators/families.hpp"

namespace ferrule::core {
namespace {

Traced in_own_dtype(Call& call, Traced result) { return result.to(call.self().dtype()); }

/// The `_ex` forms fail only if they are asked to.
LuFactors regular_factors(Call& call, Traced matrices) {
  const LuFactors lu(as_matrices(matrices));
  if (call.get_or("check_errors", true)) call.require(equals(lu.info, 0), "the matrix is singular");
  return lu;
}

/// X A = B is A^T X^T = B^T.
Traced solve_on_either_side(const LuFactors& lu, Traced right_side, bool is_left, bool transposes = false) {
  return is_left ? lu.solve(right_side, transposes) : transposed(lu.solve(transposed(right_side), !transposes));
}

template <size_t Count>
Results solve(Call& call) {
  const Traced self = call.self();
  const Traced given = call.tensor("B");
  const LuFactors lu = regular_factors(call, self);
  const bool are_vectors = given.rank() == 1 || given.shape() == sizes_of(self, 0, self.rank() - 1);
  Traced result =
      solve_on_either_side(lu, as_matrices(are_vectors ? given.unsqueeze(-1) : given), call.get<bool>("left"));
  result = in_own_dtype(call, are_vectors ? result.squeeze(-1) : result);
  if (Count == 4) return ValueIds{result, in_own_dtype(call, lu.packed), lu.pivots, lu.info};
  return Count == 1 ? ValueIds{result} : ValueIds{result, lu.info};
}

template <bool ReturnsInfo>
Results invert(Call& call) {
  const LuFactors lu = regular_factors(call, call.self());
  const Traced result = in_own_dtype(call, lu.solve(identity_like(lu.packed)));
  return ReturnsInfo ? ValueIds{result, lu.info} : ValueIds{result};
}

Results solve_from_factors(Call& call) {
  const LuFactors lu(as_matrices(call.self()), call.tensor("pivots"));
  return in_own_dtype(
      call, solve_on_either_side(lu, as_matrices(call.tensor("B")), call.get<bool>("left"), call.get<bool>("adjoint")));
}

Results older_solve_from_factors(Call& call) {
  return call.tensor("LU_data").call("aten.linalg_lu_solve.default", {call["LU_pivots"], call["self"]});
}

Results solve_triangular(Call& call) {
  const auto turned = [&](Traced x) { return call.get<bool>("left") ? x : transposed(x); };
  const Traced matrices = turned(as_matrices(call.self()));
  const bool is_upper = call.get<bool>("upper") == call.get<bool>("left");
  return in_own_dtype(call, turned(solve_triangle(matrices, turned(as_matrices(call.tensor("B"))), is_upper,
                                                  call.get<bool>("unitriangular"))));
}

Results older_solve_triangular(Call& call) {
  const bool transposes = call.get<bool>("transpose");
  const Traced given = call.tensor("A");
  const Traced result = (transposes ? transposed(given) : given)
                            .call("aten.linalg_solve_triangular.default",
                                  {call["self"], call.get<bool>("upper") != transposes, true, call["unitriangular"]});
  return ValueIds{result, given.expand(joined(batch_of(result), {given.size(-2), given.size(-1)}))};
}

Traced solve_from_cholesky(Call& call, Traced factor, Traced right_side) {
  const Traced lower = call.get<bool>("upper") ? transposed(as_matrices(factor)) : as_matrices(factor);
  return in_own_dtype(call,
                      solve_triangle(transposed(lower), solve_triangle(lower, as_matrices(right_side), false), true));
}

Results cholesky_solve(Call& call) { return solve_from_cholesky(call, call.tensor("input2"), call.self()); }

Results cholesky_inverse(Call& call) {
  call.require(differs(diagonal_of(call.self()), 0), "the factor is singular");
  return solve_from_cholesky(call, call.self(), identity_like(call.self()));
}

/// The private forms also return the factors.
Results with_factors(Call& call, const LuFactors& lu, ValueIds results) {
  if (call.op().name.starts_with("aten._")) results.insert(results.end(), {in_own_dtype(call, lu.packed), lu.pivots});
  return results;
}

LuFactors square_factors(Call& call) {
  const Traced self = as_matrices(call.self());
  check(self.size(-2) == self.size(-1), "needs square matrices, not {}", self.shape());
  return LuFactors(self);
}

Results determinant(Call& call) {
  const LuFactors lu = square_factors(call);
  return with_factors(call, lu, {in_own_dtype(call, lu.signed_diagonal().call("aten.prod.dim_int", {-1}))});
}

Results sign_and_log_determinant(Call& call) {
  const LuFactors lu = square_factors(call);
  const Traced diagonal = lu.signed_diagonal();
  const Traced sign = in_own_dtype(call, diagonal.call("aten.sign.default").call("aten.prod.dim_int", {-1}));
  return with_factors(call, lu, {sign, in_own_dtype(call, sum(log(abs(diagonal)), -1))});
}

Results log_determinant(Call& call) {
  const ValueIds parts = sign_and_log_determinant(call).ids;
  return where(call.builder()[parts[0]] < 0, kNaN, parts[1]);
}

/// Singular values up to this count as zero. It has a last dim of 1.
Traced cut_off(Call& call, Traced values) {
  const Traced self = call.self();
  const auto given = [&](std::initializer_list<const char*> names) -> std::optional<Traced> {
    for (const char* name : names) {
      if (call.has(name)) return call.builder().tensor_of(call[name], DType::kFloat64).unsqueeze(-1);
    }
    return {};
  };
  const Traced absolute = given({"atol", "tol"}).value_or(call.builder().tensor_of(0, DType::kFloat64));
  const double epsilon = self.dtype() == DType::kFloat64 ? 0x1p-52 : 0x1p-23;
  const double usual = call.has("tol") ? 0 : epsilon * static_cast<double>(std::max(self.size(-2), self.size(-1)));
  const Traced relative =
      given({"rtol", "rcond"}).value_or(where(absolute > 0, 0, call.builder().tensor_of(usual, DType::kFloat64)));
  return maximum(absolute, relative * values.slice(-1, 0, 1));
}

/// With `hermitian`, only the lower triangle counts.
Traced whole_matrices(Call& call) {
  const Traced self = as_matrices(call.self());
  return call.get_or("hermitian", false)
             ? self.call("aten.tril.default") + transposed(self.call("aten.tril.default", {-1}))
             : self;
}

Results pseudo_inverse(Call& call) {
  if (call.self().is_empty()) return transposed(call.self());
  const std::vector<Traced> factors = factors_of("svd", whole_matrices(call));
  const Traced inverted = where(factors[0] > cut_off(call, factors[0]), 1 / factors[0], 0);
  return in_own_dtype(call, matmul(transposed(factors[2]) * inverted.unsqueeze(-2), transposed(factors[1])));
}

Results matrix_rank(Call& call) {
  if (call.self().is_empty()) return full(call.builder(), batch_of(call.self()), 0, DType::kInt64);
  const Traced values = factors_of("svdvals", whole_matrices(call))[0];
  return sum(values > cut_off(call, values), -1);
}

Results condition_number(Call& call) {
  const Traced self = as_matrices(call.self());
  if (self.is_empty()) return full(call.builder(), batch_of(self), 0, call.self().dtype());
  const bool is_named = std::holds_alternative<std::string>(call["p"]);
  if (const double order = is_named ? 0 : call.has("p") ? call.number("p") : 2; std::abs(order) == 2) {
    const Traced values = factors_of("svdvals", self)[0];
    return in_own_dtype(call, select(values, -1, order > 0 ? 0 : -1) / select(values, -1, order > 0 ? -1 : 0));
  }
  const LuFactors lu = square_factors(call);
  const Traced is_regular = equals(lu.info, 0);
  const Traced inverse = where(is_regular.unsqueeze(-1).unsqueeze(-1), lu.solve(identity_like(self)), 0);
  const char* norm = is_named ? "aten.linalg_matrix_norm.str_ord" : "aten.linalg_matrix_norm.default";
  const Traced own = self.call(norm, {call["p"]});
  return in_own_dtype(call, where(is_regular, own * inverse.call(norm, {call["p"]}), kInfinity));
}

Results matrix_power(Call& call) {
  const int64_t exponent = call.get<int64_t>("n");
  Traced base = exponent < 0 ? call.self().call("aten.linalg_inv.default") : call.self();
  std::optional<Traced> result;
  for (int64_t rest = exponent; rest != 0; rest /= 2, base = matmul(base, base)) {
    if (rest % 2 != 0) result = result ? matmul(*result, base) : base;
  }
  return result ? *result : identity_like(base).expand(base.shape());
}

Results matrix_exponential(Call& call) { return in_own_dtype(call, factors_of("exp", as_matrices(call.self()))[0]); }

Results tensor_inverse(Call& call) {
  const Traced self = call.self();
  const Shape rows = sizes_of(self, 0, call.get<int64_t>("ind"));
  const Shape columns = sizes_of(self, std::ssize(rows), self.rank());
  return self.view({element_count(rows), element_count(columns)})
      .call("aten.linalg_inv.default")
      .view(joined(columns, rows));
}

Results tensor_solve(Call& call) {
  const Ints dims = call.get_or("dims", Ints{});
  Ints last(dims.size());
  std::iota(last.begin(), last.end(), -std::ssize(last));
  const Traced self = call.self().call("aten.movedim.intlist", {dims, last});
  const Shape shape = sizes_of(self, call.tensor("other").rank(), self.rank());
  return self.view({element_count(shape), element_count(shape)})
      .call("aten.linalg_solve.default", {flat(call.tensor("other"))})
      .view(shape);
}

Results vandermonde(Call& call) {
  const Traced self = with_a_dim(call.self());
  const Traced x = is_float(self.dtype()) ? self : self.to(DType::kInt64);
  return x.unsqueeze(-1).call("aten.pow.Tensor_Tensor", {arange(call.builder(), call.get_or("N", x.size(-1)))});
}

}  // namespace

std::vector<Row> linear_algebra_operators() {
  constexpr const char* kSolve = "Tensor A, Tensor B, bool left=True, bool check_errors=False";
  constexpr const char* kTolerances = "Tensor self, Operand? atol=None, Operand? rtol=None, bool hermitian=False";
  constexpr const char* kCondition = "Tensor self, Operand rcond=1e-15, bool hermitian=False";
  return {
      {kSpelling, "aten.linalg_solve.default", "Tensor A, Tensor B, bool left=True", solve<1>},
      {kSpelling, "aten.linalg_solve_ex.default", kSolve, solve<2>},
      {kSpelling, "aten._linalg_solve_ex.default", kSolve, solve<4>},
      {kSpelling, "aten.linalg_inv.default", "Tensor A", invert<false>},
      {kSpelling, "aten.inverse.default", "Tensor self", invert<false>},
      {kSpelling, "aten.linalg_inv_ex.default", "Tensor A, bool check_errors=False", invert<true>},
      {kSpelling, "aten.linalg_lu_solve.default",
       "Tensor LU, Tensor pivots, Tensor B, bool left=True, bool adjoint=False", solve_from_factors},
      {kSpelling, "aten.lu_solve.default", "Tensor self, Tensor LU_data, Tensor LU_pivots", older_solve_from_factors},
      {kSpelling, "aten.linalg_solve_triangular.default",
       "Tensor self, Tensor B, bool upper, bool left=True, bool unitriangular=False", solve_triangular},
      {kSpelling, "aten.triangular_solve.default",
       "Tensor self, Tensor A, bool upper=True, bool transpose=False, bool unitriangular=False",
       older_solve_triangular},
      {kSpelling, "aten.cholesky_solve.default", "Tensor self, Tensor input2, bool upper=False", cholesky_solve},
      {kSpelling, "aten.cholesky_inverse.default", "Tensor self, bool upper=False", cholesky_inverse},
      {kSpelling, "aten.linalg_det.default", "Tensor A", determinant},
      {kSpelling, "aten._linalg_det.default", "Tensor A", determinant},
      {kSpelling, "aten.det.default", "Tensor self", determinant},
      {kSpelling, "aten.linalg_slogdet.default", "Tensor A", sign_and_log_determinant},
      {kSpelling, "aten._linalg_slogdet.default", "Tensor A", sign_and_log_determinant},
      {kSpelling, "aten.slogdet.default", "Tensor self", sign_and_log_determinant},
      {kSpelling, "aten.logdet.default", "Tensor self", log_determinant},
      {kSpelling, "aten.linalg_pinv.default", kCondition, pseudo_inverse},
      {kSpelling, "aten.linalg_pinv.atol_rtol_float", kTolerances, pseudo_inverse},
      {kSpelling, "aten.linalg_pinv.atol_rtol_tensor", kTolerances, pseudo_inverse},
      {kSpelling, "aten.pinverse.default", kCondition, pseudo_inverse},
      {kSpelling, "aten.linalg_matrix_rank.default", "Tensor self, Operand tol, bool hermitian=False", matrix_rank},
      {kSpelling, "aten.linalg_matrix_rank.atol_rtol_float", kTolerances, matrix_rank},
      {kSpelling, "aten.linalg_matrix_rank.atol_rtol_tensor",
       "Tensor input, Operand? atol=None, Operand? rtol=None, bool hermitian=False", matrix_rank},
      {kSpelling, "aten.linalg_cond.default", "Tensor self, Scalar? p=None", condition_number},
      {kSpelling, "aten.linalg_cond.p_str", "Tensor self, str p", condition_number},
      {kSpelling, "aten.linalg_matrix_power.default", "Tensor self, int n", matrix_power},
      {kSpelling, "aten.linalg_matrix_exp.default", "Tensor self", matrix_exponential},
      {kSpelling, "aten.linalg_tensorinv.default", "Tensor self, int ind=2", tensor_inverse},
      {kSpelling, "aten.linalg_tensorsolve.default", "Tensor self, Tensor other, int[]? dims=None", tensor_solve},
      {kSpelling, "aten.linalg_vander.default", "Tensor x, int? N=None", vandermonde},
  };
}

}  // namespace ferrule::core
