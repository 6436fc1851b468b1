// Sorting, and what asks for an element's rank.
#include "core/operators/families.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kArgsort = "aten.argsort.stable";

/// Backends get numbers to sort stably along their last dim. NaN is the largest.
Results argsort(Call& call) {
  const Traced self = call.self();
  const int64_t dim = call.dim("dim", self.rank());
  call["stable"] = true;
  if (dim == self.rank() - 1 && self.dtype() != DType::kBool) return call.keep({DType::kInt64, self.shape()});
  const Traced rows = with_a_dim(self.dtype() == DType::kBool ? self.to(DType::kUInt8) : self).transpose(dim, -1);
  return rows.call(kArgsort, {true, -1, call["descending"]}).transpose(dim, -1).view(self.shape());
}

Results argsort_by_default(Call& call) { return call.self().call(kArgsort, {true, call["dim"], call["descending"]}); }

/// The values and indices with the ranks from `first` up to `end`.
ValueIds ranked(Traced self, int64_t dim, bool descends, int64_t first, int64_t end) {
  const Traced rows = with_a_dim(self);
  check(first >= 0 && first <= end && end <= rows.size(dim), "cannot take {} of {} elements", end, rows.size(dim));
  Traced indices = rows.call(kArgsort, {true, dim, descends}).slice(dim, first, end);
  if (self.rank() == 0) indices = indices.view({});
  return {gather(self, dim, indices), indices};
}

Results sort(Call& call) {
  const int64_t dim = call.get<int64_t>("dim");
  return ranked(call.self(), dim, call.get<bool>("descending"), 0, with_a_dim(call.self()).size(dim));
}

Results sort_first_dim(Call& call) { return call.self().call("aten.sort.default", {0}); }

Results top(Call& call) {
  return ranked(call.self(), call.get<int64_t>("dim"), call.get<bool>("largest"), 0, call.get<int64_t>("k"));
}

Results in_reduced_shape(Call& call, ValueIds results) {
  for (ValueId& result : results) {
    if (!call.get<bool>("keepdim")) result = call.builder()[result].squeeze(call.get<int64_t>("dim"));
  }
  return results;
}

Results kth_value(Call& call) {
  const int64_t rank = call.get<int64_t>("k");
  check(rank > 0, "k must be positive");
  return in_reduced_shape(call, ranked(call.self(), call.get<int64_t>("dim"), false, rank - 1, rank));
}

/// The lower of two middles, or the first NaN.
Results median_along(Call& call) {
  const Traced self = call.self();
  const int64_t dim = call.get<int64_t>("dim");
  const int64_t middle = (with_a_dim(self).size(dim) - 1) / 2;
  const Traced index =
      where(is_nan(self).call("aten.any.dim", {dim, true}), self.call("aten.argmax.default", {dim, true}),
            ranked(self, dim, false, middle, middle + 1)[1]);
  return in_reduced_shape(call, {gather(self, dim, index), index});
}

Results median(Call& call) { return flat(call.self()).call("aten.median.dim", {0}); }

/// Counts, for each value, the boundaries that lie before it.
Traced count_below(Call& call, Traced boundaries) {
  const Traced values = call.builder()
                            .tensor_of(call["self"], promoted_dtype(call.builder().graph(), {call["self"], boundaries}))
                            .unsqueeze(-1);
  const Traced rows = boundaries.rank() == 1 ? boundaries : boundaries.unsqueeze(-2);
  const bool is_right = call.get<bool>("right") || call.get_or<std::string>("side", "") == "right";
  return sum(~(is_right ? rows > values : rows >= values), -1)
      .to(call.get<bool>("out_int32") ? DType::kInt32 : DType::kInt64);
}

Results bucketize(Call& call) { return count_below(call, call.tensor("boundaries")); }

Results search_sorted(Call& call) { return count_below(call, call.tensor("sorted_sequence")); }

Results is_in(Call& call) {
  const Traced found = equals(call.self().unsqueeze(-1), flat(call.tensor("test_elements"))).call("aten.any.dim", {-1});
  return call.get<bool>("invert") ? ~found : found;
}

}  // namespace

std::vector<Row> ordering_operators() {
  constexpr const char* kSort = "Tensor self, int dim=-1, bool descending=False";
  constexpr const char* kStable = "Tensor self, bool? stable, int dim=-1, bool descending=False";
  return {
      {kPrimitive, "aten.argsort.stable", kStable, argsort},
      {kSpelling, "aten.argsort.default", kSort, argsort_by_default},
      {kSpelling, "aten.sort.default", kSort, sort},
      {kSpelling, "aten.sort.stable", kStable, sort},
      {kSpelling, "aten.msort.default", "Tensor self", sort_first_dim},
      {kSpelling, "aten.topk.default", "Tensor self, int k, int dim=-1, bool largest=True, bool sorted=True", top},
      {kSpelling, "aten.kthvalue.default", "Tensor self, int k, int dim=-1, bool keepdim=False", kth_value},
      {kSpelling, "aten.median.dim", "Tensor self, int dim, bool keepdim=False", median_along},
      {kSpelling, "aten.median.default", "Tensor self", median},
      {kSpelling, "aten.bucketize.Tensor", "Operand self, Tensor boundaries, bool out_int32=False, bool right=False",
       bucketize},
      {kSpelling, "aten.searchsorted.Tensor",
       "Tensor sorted_sequence, Operand self, bool out_int32=False, bool right=False, str? side=None, Tensor? "
       "sorter=None",
       search_sorted},
      {kSpelling, "aten.isin.Tensor_Tensor",
       "Tensor elements, Tensor test_elements, bool assume_unique=False, bool invert=False", is_in},
  };
}

}  // namespace ferrule::core
