// Sorting, and what asks for an element's rank.
#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kArgsort = "aten.argsort.stable";
constexpr std::string_view kFirstRanks = "ferrule.first_ranks.default";
constexpr std::string_view kSearch = "ferrule.search.default";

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

/// The first k of what argsort gives along the last dim. Backends get numbers, and a k that is less than all.
Results first_ranks(Call& call) {
  const Traced self = call.self().dtype() == DType::kBool ? call.self().to(DType::kUInt8) : call.self();
  const int64_t count = call.get<int64_t>("k");
  check(count >= 0 && count <= self.size(-1), "cannot take {} of {} elements", count, self.size(-1));
  const auto parts = [&] { return self.call(kArgsort, {true, -1, call["descending"]}).slice(-1, 0, count); };
  call["self"] = self;
  return count == self.size(-1) ? parts() : call.keep_whole(parts);
}

/// The values and indices with the ranks from `first` up to `end`.
ValueIds ranked(Traced self, int64_t dim, bool descends, int64_t first, int64_t end) {
  const Traced rows = with_a_dim(self);
  check(first >= 0 && first <= end && end <= rows.size(dim), "cannot take {} of {} elements", end, rows.size(dim));
  Traced indices = rows.transpose(dim, -1).call(kFirstRanks, {end, descends}).slice(-1, first, end).transpose(dim, -1);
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

Results quantile(Call& call) {
  const Traced self = expect_float(call.self());
  const Traced rows = call.has("dim") ? move_dim(with_a_dim(self), call.get<int64_t>("dim"), -1) : flat(self);
  const Traced shares = call.builder().tensor_of(call["q"], self.dtype());
  check(shares.rank() <= 1 && rows.size(-1) > 0, "needs elements, and a number or a list for q");
  call.require((shares >= 0) & (shares <= 1), "q must be from 0 to 1");
  const std::string& mode = call.get<std::string>("interpolation");
  const Traced sorted = rows.call("aten.sort.default");
  const auto at = [&](Traced ranks) { return take_along(sorted, -1, ranks.to(DType::kInt64)); };
  Traced ranks = flat(clamp(shares, 0, 1)) * (rows.size(-1) - 1);
  if (mode != "linear" && mode != "midpoint")
    ranks = ranks.call(mode == "lower"    ? "aten.floor.default"
                       : mode == "higher" ? "aten.ceil.default"
                                          : "aten.round.default");
  Traced result = at(ranks);
  if (mode == "linear" || mode == "midpoint") {
    result = result.call("aten.lerp.Tensor", {at(ranks.call("aten.ceil.default")),
                                              mode == "linear" ? Argument(ranks - floor(ranks)) : 0.5});
  }
  result = move_dim(where(is_nan(sorted.slice(-1, -1, INT64_MAX)), kNaN, result), -1, 0);
  const Shape reduced =
      self.call("aten.amax.default", {call.has("dim") ? call["dim"] : Ints{}, call["keepdim"]}).shape();
  return result.view(joined(shares.shape(), reduced));
}

/// Counts, for each value of [rows, n], the sorted boundaries [rows, m] that lie before it, or with `right` also those
/// that equal it. A NaN lies after all.
Results search(Call& call) {
  const Traced self = expect_number(call.self());
  const Traced boundaries = call.tensor("boundaries");
  check(self.rank() == 2 && boundaries.rank() == 2 && self.size(0) == boundaries.size(0) &&
            self.dtype() == boundaries.dtype(),
        "the boundaries {} do not fit {}", boundaries.type().to_string(), self.type().to_string());
  if (boundaries.is_empty()) return full(call.builder(), self.shape(), 0, DType::kInt64);
  return call.keep({DType::kInt64, self.shape()}, [&] {
    const Traced rows = boundaries.unsqueeze(1);
    const Traced values = self.unsqueeze(2);
    return sum(~(call.get<bool>("right") ? rows > values : rows >= values), -1);
  });
}

Traced places_among(Traced values, Traced boundaries, bool is_right) {
  const int64_t rows = element_count(sizes_of(boundaries, 0, boundaries.rank() - 1));
  const DType dtype = values.dtype() == DType::kBool ? DType::kUInt8 : values.dtype();
  return values.to(dtype)
      .view({rows, element_count(values.shape()) / std::max<int64_t>(rows, 1)})
      .call(kSearch, {boundaries.to(dtype).view({rows, boundaries.size(-1)}), is_right})
      .view(values.shape());
}

Traced count_below(Call& call, Traced boundaries) {
  const DType dtype = promoted_dtype(call.builder().graph(), {call["self"], boundaries});
  const bool is_right = call.get<bool>("right") || call.get_or<std::string>("side", "") == "right";
  return places_among(call.builder().tensor_of(call["self"], dtype), boundaries, is_right)
      .to(call.get<bool>("out_int32") ? DType::kInt32 : DType::kInt64);
}

Results bucketize(Call& call) { return count_below(call, call.tensor("boundaries")); }

Results search_sorted(Call& call) {
  const Traced sequence = call.tensor("sorted_sequence");
  return count_below(call, call.has("sorter") ? gather(sequence, -1, call.tensor("sorter")) : sequence);
}

Traced is_among(Traced self, Traced members) {
  constexpr int64_t kMostCompared = 16;
  if (members.size(0) <= kMostCompared) return equals(self.unsqueeze(-1), members).call("aten.any.dim", {-1});
  const DType dtype = promoted_dtype(self.builder().graph(), {self, members});
  const Traced sorted = members.to(dtype).call("aten.sort.default");
  // A search must not meet the NaNs at the end.
  const Traced ordered = is_float(dtype) ? where(is_nan(sorted), kInfinity, sorted) : sorted;
  const Traced places = clamp(places_among(self.to(dtype), ordered, false), None{}, members.size(0) - 1);
  return equals(take_along(sorted, 0, places), self.to(dtype));
}

Results is_in(Call& call) {
  const Traced found = is_among(call.self(), flat(call.tensor("test_elements")));
  return call.get<bool>("invert") ? ~found : found;
}

}  // namespace

std::vector<Row> ordering_operators() {
  constexpr const char* kSort = "Tensor self, int dim=-1, bool descending=False";
  constexpr const char* kQuantile =
      "Tensor self, Operand q, int? dim=None, bool keepdim=False, str interpolation='linear'";
  constexpr const char* kStable = "Tensor self, bool? stable, int dim=-1, bool descending=False";
  return {
      {kPrimitive, "aten.argsort.stable", kStable, argsort},
      {kComposite, "ferrule.first_ranks.default", "Tensor self, int k, bool descending", first_ranks, kSinceSet2},
      {kPrimitive, "ferrule.search.default", "Tensor self, Tensor boundaries, bool right", search, kMayHaveParts},
      {kSpelling, "aten.quantile.default", kQuantile, quantile},
      {kSpelling, "aten.quantile.scalar", kQuantile, quantile},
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
