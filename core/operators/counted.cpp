// Operators whose result has a size that depends on data. Each is called twice, as Traits::count describes.
#include "core/operators/families.hpp"
#include "core/operators/picking.hpp"
#include "core/operators/promotion.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kNonzero = "aten.nonzero_static.default";

/// Backends get bools in at least one dim.
Results list_nonzero(Call& call) {
  const Traced self = call.self();
  const int64_t size = call.get<int64_t>("size");
  if (self.rank() == 0 || self.is_empty())
    return full(call.builder(), {size, self.rank()}, call["fill_value"], DType::kInt64);
  call["self"] = self.to(DType::kBool);
  return call.keep({DType::kInt64, {size, self.rank()}});
}

Results count_of_flags(Traced flags) { return ValueIds{sum(flags, None{}), flags}; }

/// Where the flattened flags are true.
Traced places_of(Traced flags, Call& call) { return flat(flat(flags).call(kNonzero, {call["count"], 0})); }

Results nonzero(Call& call) {
  if (!call.has("count")) return count_of_flags(call.self().to(DType::kBool));
  return call.tensor("found").call(kNonzero, {call["count"], 0});
}

Results nonzero_by_dim(Call& call) {
  if (!call.has("count")) return count_of_flags(with_a_dim(call.self()).to(DType::kBool));
  const Traced places = call.tensor("found").call(kNonzero, {call["count"], 0});
  ValueIds lists;
  for (int64_t dim = 0; dim < places.size(1); ++dim) lists.push_back(select(places, 1, dim));
  return lists;
}

Results masked_select(Call& call) {
  const Shape shape = broadcast_shapes(call.self().shape(), call.tensor("mask").shape());
  if (!call.has("count")) return count_of_flags(call.tensor("mask").to(DType::kBool).expand(shape));
  return take_along(flat(call.self().expand(shape)), 0, places_of(call.tensor("found"), call));
}

/// The items that are to be told apart, as the rows of a matrix.
Traced items_of(Call& call) {
  const Traced self = call.self();
  if (!call.has("dim")) return self.view({element_count(self.shape()), 1});
  const Traced moved = move_dim(with_a_dim(self), call.get<int64_t>("dim"), 0);
  return moved.view({moved.size(0), element_count(sizes_of(moved, 1, moved.rank()))});
}

/// Finds the order of the items, with -1 - index for one that repeats the item before it.
template <bool Sorts>
Results count_unique(Traced items) {
  constexpr int64_t kMostSortedColumns = 4096;
  Builder& builder = items.builder();
  Traced order = arange(builder, items.size(0));
  if (items.size(0) == 0) return ValueIds{builder.tensor_of(0, DType::kInt64), order};
  if (Sorts) {
    check(items.size(1) <= kMostSortedColumns, "slices of more than {} elements are not supported", kMostSortedColumns);
    for (int64_t column = items.size(1) - 1; column >= 0; --column)
      order = take_along(order, 0, take_along(select(items, 1, column), 0, order).call("aten.argsort.default"));
    items = take_along(items, 0, order);
  }
  const Traced changes = differs(items.slice(0, 1, INT64_MAX), items.slice(0, 0, -1)).call("aten.any.dim", {1});
  const Traced is_first = cat(builder, {full(builder, {1}, true, DType::kBool), changes}, 0);
  return ValueIds{sum(is_first, None{}), where(is_first, order, -1 - order)};
}

template <bool Sorts>
Results unique(Call& call) {
  if (!call.has("count")) return count_unique<Sorts>(items_of(call));
  const Traced found = call.tensor("found");
  const Traced is_first = found >= 0;
  const Traced starts = places_of(is_first, call);
  const Traced firsts = take_along(found, 0, starts);
  ValueIds results{call.has("dim") ? take_along(with_a_dim(call.self()), call.get<int64_t>("dim"), firsts)
                                   : take_along(flat(call.self()), 0, firsts),
                   kNoValue, kNoValue};
  if (call.get<bool>("return_inverse")) {
    const Traced groups = is_first.call("aten.cumsum.default", {0}) - 1;
    const Traced inverse = groups.call("aten.index_copy.default", {0, where(is_first, found, -1 - found), groups});
    results[1] = call.has("dim") ? inverse : inverse.view(call.self().shape());
  }
  if (call.get<bool>("return_counts")) {
    results[2] =
        starts.call("aten.diff.default", {1, 0, None{}, full(call.builder(), {1}, found.size(0), DType::kInt64)});
  }
  return results;
}

/// One more than the largest.
Traced count_of_classes(Traced classes, int64_t least) {
  if (classes.is_empty()) return classes.builder().tensor_of(least, DType::kInt64);
  return clamp(classes.to(DType::kInt64).call("aten.max.default") + 1, least);
}

Results bin_count(Call& call) {
  const Traced self = call.self();
  check(self.rank() == 1 && is_integer(self.dtype()), "needs a list of integers, not {}", self.type().to_string());
  if (!call.has("count")) return ValueIds{count_of_classes(self, call.get<int64_t>("minlength")), self};
  Traced weights = full(call.builder(), self.shape(), 1, DType::kInt64);
  if (const auto given = call.optional_tensor("weights"))
    weights = given->to(given->dtype() == DType::kFloat32 ? DType::kFloat32 : DType::kFloat64);
  return full(call.builder(), {call.get<int64_t>("count")}, 0, weights.dtype())
      .call("aten.index_add.default", {0, self.to(DType::kInt64), weights});
}

Results one_hot(Call& call) {
  const int64_t classes = call.get<int64_t>("num_classes");
  check(classes > 0, "num_classes must be positive");
  const Traced all = arange(call.builder(), classes);
  return equals(take_along(all, 0, call.self()).unsqueeze(-1), all).to(DType::kInt64);
}

/// Each position of the list, as often as the list says there. Without output_size, the count and the list.
Results repeated_positions(Call& call, Traced repeats) {
  check(repeats.rank() == 1 && is_integer(repeats.dtype()), "the repeats must be a list of integers");
  if (!call.has("found")) call.require(repeats >= 0, "the repeats must not be negative");
  if (!call.has("output_size")) return ValueIds{sum(repeats, None{}), repeats};
  const int64_t count = call.get<int64_t>("output_size");
  if (!call.has("found")) call.require(equals(sum(repeats, None{}), count), "the repeats must add up to output_size");
  Builder& builder = call.builder();
  const Traced ends = clamp(repeats.call("aten.cumsum.default", {0}), 0, count);
  return full(builder, {count + 1}, 0, DType::kInt64)
      .call("aten.index_add.default", {0, ends, full(builder, ends.shape(), 1, DType::kInt64)})
      .call("aten.cumsum.default", {0})
      .slice(0, 0, count)
      .to(repeats.dtype());
}

Results repeat_positions(Call& call) { return repeated_positions(call, call.self()); }

Results repeat_by_tensor(Call& call) {
  const Traced self = call.has("dim") ? with_a_dim(call.self()) : flat(call.self());
  const int64_t dim = call.get_or<int64_t>("dim", 0);
  Results positions = repeated_positions(call, call.tensor("repeats").expand({self.size(dim)}));
  return call.has("output_size") ? Results(take_along(self, dim, call.builder()[positions.ids[0]])) : positions;
}

}  // namespace

std::vector<Row> counted_operators() {
  constexpr Traits kCounted{.count = "count"};
  constexpr const char* kOfSelf = "Tensor self, int? count=None, Tensor? found=None";
  constexpr const char* kUnique =
      "Tensor self, bool sorted=True, bool return_inverse=False, bool return_counts=False, int? dim=None, "
      "int? count=None, Tensor? found=None";
  return {
      {kPrimitive, "aten.nonzero_static.default", "Tensor self, int size, int fill_value=-1", list_nonzero, kSinceSet2},
      {kSpelling, "aten.nonzero.default", kOfSelf, nonzero, kCounted},
      {kSpelling, "aten.argwhere.default", kOfSelf, nonzero, kCounted},
      {kSpelling, "aten.nonzero_numpy.default", kOfSelf, nonzero_by_dim, kCounted},
      {kSpelling, "aten.where.default", "Tensor condition, int? count=None, Tensor? found=None", nonzero_by_dim,
       kCounted},
      {kSpelling, "aten.masked_select.default", "Tensor self, Tensor mask, int? count=None, Tensor? found=None",
       masked_select, kCounted},
      {kSpelling, "aten._unique2.default", kUnique, unique<true>, kCounted},
      {kSpelling, "aten.unique_dim.default", kUnique, unique<true>, kCounted},
      {kSpelling, "aten.unique_consecutive.default", kUnique, unique<false>, kCounted},
      {kSpelling, "aten.bincount.default",
       "Tensor self, Tensor? weights=None, int minlength=0, int? count=None, Tensor? found=None", bin_count, kCounted},
      {kSpelling, "aten.one_hot.default", "Tensor self, int num_classes=-1", one_hot},
      {kSpelling,
       "aten.repeat_interleave.Tensor",
       "Tensor repeats, int? output_size=None, Tensor? found=None",
       repeat_positions,
       {.count = "output_size"}},
      {kSpelling,
       "aten.repeat_interleave.self_Tensor",
       "Tensor self, Tensor repeats, int? dim=None, int? output_size=None, Tensor? found=None",
       repeat_by_tensor,
       {.count = "output_size"}},
  };
}

}  // namespace ferrule::core
