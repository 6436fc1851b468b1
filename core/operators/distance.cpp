// Lengths of vectors and matrices, and distances between them.
#include <cmath>

#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

Traced length(Traced self, double order, const Argument& dims, bool keeps_dims = false) {
  const Traced x = expect_float(self).widened();
  const auto wide_length = [&] {
    if (order == 2 || x.is_empty()) return sqrt(sum(x * x, dims, keeps_dims));
    if (order == 0) return sum(differs(x, 0), dims, keeps_dims);
    if (!std::isinf(order)) return pow(sum(pow(abs(x), order), dims, keeps_dims), 1 / order);
    return abs(x).call(order > 0 ? "aten.amax.default" : "aten.amin.default",
                       {std::holds_alternative<None>(dims) ? Ints{} : dims, keeps_dims});
  };
  return wide_length().to(self.dtype());
}

Traced in_dtype(Call& call) { return call.self().to(call.get_or("dtype", call.self().dtype())); }

template <Name Order>
Results vector_norm(Call& call) {
  return length(in_dtype(call), call.has(Order.text) ? call.number(Order.text) : 2, call["dim"],
                call.get<bool>("keepdim"));
}

Traced of_singular_values(Traced self, double order, const Ints& dims, bool keeps_dims) {
  const Traced matrices = self.call("aten.movedim.intlist", {dims, Ints{-2, -1}});
  const Traced norms = length(matrices.call("aten.linalg_svdvals.default"), order, -1);
  return keeps_dims ? norms.unsqueeze(-1).unsqueeze(-1).call("aten.movedim.intlist", {Ints{-2, -1}, dims}) : norms;
}

Results nuclear_norm(Call& call) {
  return of_singular_values(call.self(), 1, call.get<Ints>("dim"), call.get<bool>("keepdim"));
}

Results matrix_norm(Call& call) {
  const Traced self = in_dtype(call);
  const Ints dims = call.get_or("dim", Ints{0, 1});
  const bool keeps_dims = call.get<bool>("keepdim");
  if (call["ord"] == Argument("fro")) return length(self, 2, dims, keeps_dims);
  check(dims.size() == 2, "needs two dims, not {}", dims);
  if (call["ord"] == Argument("nuc")) return of_singular_values(self, 1, dims, keeps_dims);
  const double order = call.number("ord");
  if (std::abs(order) == 2) return of_singular_values(self, order * kInfinity, dims, keeps_dims);
  check(std::abs(order) == 1 || std::isinf(order), "there is no matrix norm of the order {}", order);
  const Traced sums = length(self, 1, dims[std::isinf(order) ? 1 : 0], true);
  return length(sums, order * kInfinity, dims, keeps_dims);
}

Results vector_or_matrix_norm(Call& call) {
  const size_t count = call.has("dim") ? call.get<Ints>("dim").size() : call.self().shape().size();
  return call.has("ord") && count == 2 ? matrix_norm(call) : vector_norm<"ord">(call);
}

Results distance(Call& call) { return length(call.self() - call["other"], call.number("p"), None{}); }

Results pairwise_distance(Call& call) {
  return length(call.self() - call["x2"] + call["eps"], call.number("p"), -1, call.get<bool>("keepdim"));
}

/// From each row of [batch, m, depth] to each of [batch, n, depth]. Backends get a depth of at least 1.
Results distances(Call& call) {
  const Traced left = expect_float(call.self());
  const Traced right = call.tensor("other");
  check(left.rank() == 3 && right.rank() == 3 && left.dtype() == right.dtype() && left.size(0) == right.size(0) &&
            left.size(2) == right.size(2) && call.number("p") >= 0,
        "cannot compare the rows of {} and {}", left.type().to_string(), right.type().to_string());
  const Shape shape{left.size(0), left.size(1), right.size(1)};
  if (left.size(2) == 0) return full(call.builder(), shape, 0, left.dtype());
  return call.keep({left.dtype(), shape}, [&] {
    return length(left.widened().unsqueeze(2) - right.widened().unsqueeze(1), call.number("p"), -1).to(left.dtype());
  });
}

Results distances_between(Call& call) {
  const Traced left = call.self();
  const Traced right = call.tensor("x2");
  const Shape batch = broadcast_shapes(sizes_of(left, 0, left.rank() - 2), sizes_of(right, 0, right.rank() - 2));
  const auto in_one_batch = [&](Traced x) {
    return x.expand(joined(batch, {x.size(-2), x.size(-1)})).view({element_count(batch), x.size(-2), x.size(-1)});
  };
  const Traced rows = in_one_batch(left);
  return rows.call("ferrule.distances.default", {in_one_batch(right), call.get_or("p", 2.0)})
      .view(joined(batch, {left.size(-2), right.size(-2)}));
}

Results distances_within(Call& call) {
  const Traced self = call.self();
  const int64_t count = self.size(0);
  const Traced pairs = call.builder().call("aten.triu_indices.default", {count, count, 1});
  return take_along(flat(self.call("aten.cdist.default", {self, call["p"]})), 0,
                    select(pairs, 0, 0) * count + select(pairs, 0, 1));
}

Results cosine_similarity(Call& call) {
  const DType dtype = as_float(operand_dtype(call));
  const Shape shape = unify_operands(call, dtype);
  const auto unit = [&](const char* name) {
    const Traced x = call.tensor(name).widened().expand(shape);
    return x / clamp(length(x, 2, call["dim"], true), call["eps"]);
  };
  const Traced first = unit("x1");
  return sum(first * unit("x2"), call["dim"]).to(dtype);
}

/// The length of each slice along the dim.
Traced slice_lengths(Traced self, double order, int64_t dim) {
  const Traced slices = move_dim(self, dim, 0).unsqueeze(-1).call("aten.flatten.using_ints", {1});
  return along(length(slices, order, 1), dim, self.rank());
}

Results renormalize(Call& call) {
  const Traced self = call.self();
  const Traced lengths = slice_lengths(self.widened(), call.number("p"), call.dim("dim", self.rank()));
  return (self * where(lengths > call["maxnorm"], call.number("maxnorm") / (lengths + 1e-7), 1)).to(self.dtype());
}

Results weight_norm(Call& call) {
  const Traced direction = call.self().widened();
  const bool is_whole = call.get<int64_t>("dim") == -1;
  const Traced lengths =
      is_whole ? length(direction, 2, None{}) : slice_lengths(direction, 2, call.dim("dim", direction.rank()));
  return (direction * (call.tensor("g").widened() / lengths)).to(operand_dtype(call));
}

}  // namespace

std::vector<Row> distance_operators() {
  constexpr const char* kNorm = "Tensor self, Scalar? p=2, int[]? dim=None, bool keepdim=False, ScalarType? dtype=None";
  constexpr const char* kLinalg =
      "Tensor self, Scalar? ord=None, int[]? dim=None, bool keepdim=False, ScalarType? dtype=None";
  constexpr const char* kNuclear = "Tensor self, int[] dim=[0, 1], bool keepdim=False";
  constexpr const char* kBetween = "Tensor x1, Tensor x2, float p=2, int? compute_mode=None";
  return {
      {kSpelling, "aten.linalg_vector_norm.default", kLinalg, vector_norm<"ord">},
      {kSpelling, "aten.norm.Scalar", kNorm, vector_norm<"p">},
      {kSpelling, "aten.norm.ScalarOpt_dim", kNorm, vector_norm<"p">},
      {kSpelling, "aten.linalg_norm.default", kLinalg, vector_or_matrix_norm},
      {kSpelling, "aten.linalg_norm.ord_str",
       "Tensor self, str ord, int[]? dim=None, bool keepdim=False, ScalarType? dtype=None", matrix_norm},
      {kSpelling, "aten.linalg_matrix_norm.default",
       "Tensor self, Scalar ord, int[] dim=[-2, -1], bool keepdim=False, ScalarType? dtype=None", matrix_norm},
      {kSpelling, "aten.linalg_matrix_norm.str_ord",
       "Tensor self, str ord='fro', int[] dim=[-2, -1], bool keepdim=False, ScalarType? dtype=None", matrix_norm},
      {kSpelling, "aten.dist.default", "Tensor self, Tensor other, Scalar p=2", distance},
      {kSpelling, "aten.pairwise_distance.default",
       "Tensor x1, Tensor x2, float p=2, float eps=1e-6, bool keepdim=False", pairwise_distance},
      {kSpelling, "aten.nuclear_norm.default", kNuclear, nuclear_norm},
      {kSpelling, "aten.nuclear_norm.dim", kNuclear, nuclear_norm},
      {kPrimitive, "ferrule.distances.default", "Tensor self, Tensor other, float p", distances, kMayHaveParts},
      {kSpelling, "aten.cdist.default", kBetween, distances_between},
      {kSpelling, "aten._cdist_forward.default", kBetween, distances_between},
      {kSpelling, "aten.pdist.default", "Tensor self, float p=2", distances_within},
      {kSpelling, "aten._pdist_forward.default", "Tensor self, float p=2", distances_within},
      {kSpelling, "aten.cosine_similarity.default", "Tensor x1, Tensor x2, int dim=1, float eps=1e-8",
       cosine_similarity},
      {kSpelling, "aten.renorm.default", "Tensor self, Scalar p, int dim, Scalar maxnorm", renormalize},
      {kSpelling, "aten._weight_norm.default", "Tensor v, Tensor g, int dim=0", weight_norm},
  };
}

}  // namespace ferrule::core
