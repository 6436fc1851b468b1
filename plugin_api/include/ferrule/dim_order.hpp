// The order of a tensor's dims in memory, from outermost to innermost.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace ferrule {

using DimOrder = std::vector<int32_t>;

inline DimOrder contiguous_order(size_t rank) {
  DimOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// Moves `dim` to the innermost place.
inline DimOrder with_innermost(DimOrder order, int64_t dim) {
  if (std::erase(order, dim) > 0) order.push_back(static_cast<int32_t>(dim));
  return order;
}

inline DimOrder channels_last_order(size_t rank) { return with_innermost(contiguous_order(rank), 1); }

inline bool is_dim_order(std::span<const int32_t> order, size_t rank) {
  const DimOrder dims = contiguous_order(rank);
  return std::is_permutation(order.begin(), order.end(), dims.begin(), dims.end());
}

/// Where a dim stands in the order.
inline int64_t axis_of(int64_t dim, const DimOrder& order) { return std::ranges::find(order, dim) - order.begin(); }

/// The sizes from the outermost dim in memory to the innermost, as a format that knows no orders sees them.
inline std::vector<int64_t> shape_in_order(std::span<const int64_t> shape, const DimOrder& order) {
  std::vector<int64_t> sizes;
  for (const int32_t dim : order) sizes.push_back(shape[static_cast<size_t>(dim)]);
  return sizes;
}

/// The same for an operand that broadcasts against a result of this order, with size 1 in the dims that it lacks.
inline std::vector<int64_t> broadcast_shape_in_order(std::vector<int64_t> shape, const DimOrder& order) {
  shape.insert(shape.begin(), order.size() - shape.size(), 1);
  return shape_in_order(shape, order);
}

/// The order that is left when these sorted dims go, and the others move up.
inline DimOrder order_without(const DimOrder& order, std::span<const int64_t> dims) {
  DimOrder rest;
  for (const int32_t dim : order) {
    const auto place = std::ranges::lower_bound(dims, dim);
    if (place == dims.end() || *place != dim) rest.push_back(dim - static_cast<int32_t>(place - dims.begin()));
  }
  return rest;
}

inline DimOrder order_of_last_dims(const DimOrder& order, size_t count) {
  std::vector<int64_t> leading(order.size() - count);
  std::iota(leading.begin(), leading.end(), 0);
  return order_without(order, leading);
}

/// In elements, by logical dim.
inline std::vector<int64_t> strides_of(std::span<const int64_t> shape, std::span<const int32_t> order) {
  std::vector<int64_t> strides(shape.size());
  int64_t stride = 1;
  for (size_t place = order.size(); place-- > 0;) {
    const auto dim = static_cast<size_t>(order[place]);
    strides[dim] = stride;
    stride *= shape[dim];
  }
  return strides;
}

/// Whether both orders put every element in the same place: dims of size 1 can stand anywhere.
inline bool same_layout(std::span<const int64_t> shape, DimOrder left, DimOrder right) {
  const auto is_unit = [&](int32_t dim) { return shape[static_cast<size_t>(dim)] == 1; };
  std::erase_if(left, is_unit);
  std::erase_if(right, is_unit);
  return left == right || std::find(shape.begin(), shape.end(), 0) != shape.end();
}

}  // namespace ferrule
