// The operators that return a matrix's factors.
#include "core/operators/factors.hpp"
#include "core/operators/families.hpp"

namespace ferrule::core {
namespace {

/// Brings the floats back to the dtype of the first argument.
Results narrowed(Call& call, const std::vector<Traced>& results) {
  ValueIds ids;
  for (const Traced result : results) ids.push_back(is_float(result.dtype()) ? result.to(call.self().dtype()) : result);
  return ids;
}

Traced upper_of(Traced matrices) { return matrices.call("aten.triu.default"); }

/// The `_ex` forms return LAPACK's info, and fail only if they are asked to.
template <bool ReturnsInfo>
Results cholesky(Call& call) {
  const bool is_upper = call.get<bool>("upper");
  const Traced self = as_matrices(call.self());
  const std::vector<Traced> factors = factors_of("cholesky", is_upper ? transposed(self) : self);
  if (call.get_or("check_errors", true)) call.require(equals(factors[1], 0), "the matrix is not positive-definite");
  const Traced factor = is_upper ? transposed(factors[0]) : factors[0];
  return ReturnsInfo ? narrowed(call, {factor, factors[1].to(DType::kInt32)}) : narrowed(call, {factor});
}

LuFactors with_pivoting(Call& call) {
  check(call.get<bool>("pivot"), "an LU factorisation without pivoting is not supported");
  return LuFactors(as_matrices(call.self()));
}

template <bool ReturnsInfo>
Results lu_factor(Call& call) {
  const LuFactors lu = with_pivoting(call);
  if (call.get_or("check_errors", true)) call.require(equals(lu.info, 0), "the matrix is singular");
  return ReturnsInfo ? narrowed(call, {lu.packed, lu.pivots, lu.info}) : narrowed(call, {lu.packed, lu.pivots});
}

std::vector<Traced> unpacked(const LuFactors& lu) {
  const int64_t rank = std::min(lu.packed.size(-2), lu.packed.size(-1));
  const Traced columns = lu.packed.slice(-1, 0, rank);
  const Traced rows = arange(columns.builder(), columns.size(-2)).unsqueeze(1);
  return {equals(rows, lu.order.unsqueeze(-2)).to(DType::kFloat64),
          columns.call("aten.tril.default", {-1}) + identity_like(columns), upper_of(lu.packed.slice(-2, 0, rank))};
}

Results lu_in_parts(Call& call) { return narrowed(call, unpacked(with_pivoting(call))); }

Results lu_unpack(Call& call) {
  std::vector<Traced> parts = unpacked({as_matrices(call.self()), call.tensor("LU_pivots")});
  const Traced nothing = full(call.builder(), {0}, 0, call.self().dtype());
  if (!call.get<bool>("unpack_pivots")) parts[0] = nothing;
  if (!call.get<bool>("unpack_data")) parts[1] = parts[2] = nothing;
  return narrowed(call, parts);
}

/// The first so many columns of the reflectors' product.
Traced reflected(Traced reflectors, Traced factors, int64_t columns) {
  const Traced fitted = reflectors.call("aten.constant_pad_nd.default", {Ints{0, columns - reflectors.size(-1)}});
  return factors_of("reflect", fitted, factors.to(DType::kFloat64).unsqueeze(-1))[0];
}

Results reflectors_of(Call& call) { return narrowed(call, factors_of("qr", as_matrices(call.self()))); }

Results qr(Call& call) {
  const std::string mode = call.get_or<std::string>("mode", call.get_or("some", true) ? "reduced" : "complete");
  const Traced self = as_matrices(call.self());
  const std::vector<Traced> factors = factors_of("qr", self);
  const int64_t inner = mode == "complete" ? self.size(-2) : std::min(self.size(-2), self.size(-1));
  const Traced q = mode == "r" ? full(call.builder(), {0}, 0, self.dtype()) : reflected(factors[0], factors[1], inner);
  return narrowed(call, {q, upper_of(factors[0].slice(-2, 0, inner))});
}

Results householder_product(Call& call) {
  return narrowed(call, {reflected(as_matrices(call.self()), call.tensor("tau"), call.self().size(-1))});
}

Results multiply_by_reflectors(Call& call) {
  Traced q = reflected(as_matrices(call.self()), call.tensor("input2"), call.self().size(-2));
  if (call.get<bool>("transpose")) q = transposed(q);
  const Traced other = as_matrices(call.tensor("input3"));
  return narrowed(call, {call.get<bool>("left") ? matmul(q, other) : matmul(other, q)});
}

template <bool ReturnsVectors>
Results symmetric_eigenvalues(Call& call) {
  const Traced self = as_matrices(call.self());
  const std::string& side = call.get<std::string>("UPLO");
  const bool computes = ReturnsVectors && call.get_or("compute_v", true);
  std::vector<Traced> factors =
      factors_of(computes ? "eigh" : "eigvalsh", side == "U" || side == "u" ? transposed(self) : self);
  if (ReturnsVectors && !computes) factors.push_back(full(call.builder(), {0}, 0, self.dtype()));
  return narrowed(call, factors);
}

Results singular_values(Call& call) { return narrowed(call, factors_of("svdvals", as_matrices(call.self()))); }

Results singular_value_decomposition(Call& call) {
  const Traced self = as_matrices(call.self());
  if (!call.get_or("compute_uv", true)) {
    const Traced nothing = full(call.builder(), {0}, 0, self.dtype());
    return narrowed(call, {nothing, factors_of("svdvals", self)[0], nothing});
  }
  const std::vector<Traced> factors = factors_of(call.get<bool>("full_matrices") ? "svd_full" : "svd", self);
  return narrowed(call, {factors[1], factors[0], factors[2]});
}

/// torch.svd, which returns V itself, and zeros for what it does not compute.
Results older_decomposition(Call& call) {
  const Traced self = as_matrices(call.self());
  if (!call.get<bool>("compute_uv")) {
    const auto zeros = [&](int64_t size) {
      return full(call.builder(), joined(batch_of(self), {size, size}), 0, self.dtype());
    };
    return narrowed(call, {zeros(self.size(-2)), factors_of("svdvals", self)[0], zeros(self.size(-1))});
  }
  const std::vector<Traced> factors = factors_of(call.get<bool>("some") ? "svd" : "svd_full", self);
  return narrowed(call, {factors[1], factors[0], transposed(factors[2])});
}

}  // namespace

std::vector<Row> factorization_operators() {
  constexpr const char* kCholesky = "Tensor self, bool upper=False";
  constexpr const char* kEigen = "Tensor self, str UPLO='L'";
  return {
      {kPrimitive, "ferrule.linear_algebra.default", "Tensor self, Tensor? other, str function", linear_algebra,
       kSinceSet2},
      {kSpelling, "aten.cholesky.default", kCholesky, cholesky<false>},
      {kSpelling, "aten.linalg_cholesky.default", kCholesky, cholesky<false>},
      {kSpelling, "aten.linalg_cholesky_ex.default", "Tensor self, bool upper=False, bool check_errors=False",
       cholesky<true>},
      {kSpelling, "aten.linalg_lu.default", "Tensor A, bool pivot=True", lu_in_parts},
      {kSpelling, "aten.linalg_lu_factor.default", "Tensor A, bool pivot=True", lu_factor<false>},
      {kSpelling, "aten.linalg_lu_factor_ex.default", "Tensor A, bool pivot=True, bool check_errors=False",
       lu_factor<true>},
      {kSpelling, "aten.lu_unpack.default",
       "Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True", lu_unpack},
      {kSpelling, "aten.geqrf.default", "Tensor self", reflectors_of},
      {kSpelling, "aten.linalg_qr.default", "Tensor A, str mode='reduced'", qr},
      {kSpelling, "aten.qr.default", "Tensor self, bool some=True", qr},
      {kSpelling, "aten.linalg_householder_product.default", "Tensor input, Tensor tau", householder_product},
      {kSpelling, "aten.ormqr.default",
       "Tensor self, Tensor input2, Tensor input3, bool left=True, bool transpose=False", multiply_by_reflectors},
      {kSpelling, "aten.linalg_eigh.default", kEigen, symmetric_eigenvalues<true>},
      {kSpelling, "aten._linalg_eigh.default", "Tensor A, str UPLO='L', bool compute_v=True",
       symmetric_eigenvalues<true>},
      {kSpelling, "aten.linalg_eigvalsh.default", kEigen, symmetric_eigenvalues<false>},
      {kSpelling, "aten.linalg_svd.default", "Tensor A, bool full_matrices=True, str? driver=None",
       singular_value_decomposition},
      {kSpelling, "aten._linalg_svd.default",
       "Tensor A, bool full_matrices=False, bool compute_uv=True, str? driver=None", singular_value_decomposition},
      {kSpelling, "aten.linalg_svdvals.default", "Tensor A, str? driver=None", singular_values},
      {kSpelling, "aten.svd.default", "Tensor self, bool some=True, bool compute_uv=True", older_decomposition},
  };
}

}  // namespace ferrule::core
