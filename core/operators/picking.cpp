#include "core/operators/picking.hpp"

#include <algorithm>
#include <numeric>

#include "core/data/check.hpp"
#include "core/operators/notation.hpp"

namespace ferrule::core {
namespace {

/// The offset of each position of a dim in the flattened shape: int32 if it can be, which more backends take.
Traced offsets_along(Builder& builder, const Shape& shape, int64_t dim) {
  const int64_t stride = element_count(std::span(shape).subspan(dim + 1));
  return (arange(builder, shape[dim]) * stride).to(element_count(shape) <= INT32_MAX ? DType::kInt32 : DType::kInt64);
}

/// Looked up and not multiplied, so that an index out of range is an error and cannot land in the next row.
Traced checked_offsets(const Shape& shape, int64_t dim, Traced index) {
  return take_along(offsets_along(index.builder(), shape, dim), 0, index);
}

}  // namespace

Traced take_along(Traced self, int64_t dim, Traced index) {
  dim = wrap_dim(dim, self.rank());
  return replace_dims(self.call("aten.index_select.default", {dim, flat(index)}), dim, dim + 1, index.shape());
}

Traced position_table(Builder& builder, int64_t rows, int64_t columns,
                      const std::function<int64_t(int64_t, int64_t)>& position) {
  constexpr int64_t kMaxPositions = int64_t{1} << 28U;
  check(rows >= 0 && columns > 0 && rows <= kMaxPositions / columns, "cannot pick {} times {} elements", rows, columns);
  const Tensor positions = Tensor::allocate({DType::kInt64, {rows * columns}});
  for (int64_t at = 0; at < rows * columns; ++at)
    store_as(DType::kInt64, positions.buffer.mutable_data(), at, position(at / columns, at % columns));
  return builder.constant(positions).view({rows, columns});
}

Traced pick(Traced self, int64_t dim, int64_t count, const std::function<int64_t(int64_t)>& source) {
  check(count > 0 && self.size(dim) > 0, "cannot make {} elements from {}", count, self.size(dim));
  const Traced table = position_table(self.builder(), count, 1, [&](int64_t row, int64_t) { return source(row); });
  return take_along(self, dim, flat(table));
}

Traced wrap_negative(Traced index, int64_t size) { return where(index < 0, index + size, index); }

Traced flat_positions(const Shape& shape, int64_t dim, Traced index) {
  check(index.rank() == std::ssize(shape), "the index {} must have as many dims as {}", index.shape(), shape);
  std::optional<Traced> others;
  for (int64_t other = 0; other < index.rank(); ++other) {
    if (other == dim) continue;
    check(index.size(other) <= shape[other], "the index {} is larger than {}", index.shape(), shape);
    if (index.size(other) == 1) continue;
    const Traced offsets =
        along(offsets_along(index.builder(), shape, other).slice(0, 0, index.size(other)), other, index.rank());
    others = others ? *others + offsets : offsets;
  }
  if (element_count(shape) == shape[dim]) return index;
  return others ? checked_offsets(shape, dim, index) + *others : checked_offsets(shape, dim, index);
}

AdvancedIndex::AdvancedIndex(Traced self, const ValueIds& indices)
    : order(self.shape().size()), base(self), index(self) {
  check(std::ssize(indices) <= self.rank(), "has too many indices for {}", self.shape());
  const auto is_indexed = [&](int64_t at) { return at < std::ssize(indices) && indices[at] != kNoValue; };
  std::iota(order.begin(), order.end(), 0);
  const int64_t count = std::ranges::count_if(order, is_indexed);
  check(count > 0, "needs an index");
  dim = *std::ranges::find_if(order, is_indexed);
  // Indexed dims that are not neighbours go to the front.
  if (!std::all_of(order.begin() + dim, order.begin() + dim + count, is_indexed)) {
    std::ranges::stable_partition(order, is_indexed);
    dim = 0;
  }
  const Traced arranged = self.permute(order);
  shape = arranged.shape();
  const Shape merged = sizes_of(arranged, dim, dim + count);
  base = replace_dims(arranged, dim, dim + count, {element_count(merged)});
  for (int64_t place = 0; place < count; ++place) {
    const Traced given = self.builder()[indices[order[dim + place]]];
    check(size_of(given.dtype()) > 1, "a 0-d mask is not supported");
    const Traced wrapped = wrap_negative(given, merged[place]);
    const Traced offsets = count == 1 ? wrapped : checked_offsets(merged, place, wrapped);
    index = place == 0 ? offsets : index + offsets;
  }
}

Traced AdvancedIndex::restore(Traced changed) const { return changed.view(shape).permute(inverse_of(order)); }

}  // namespace ferrule::core
