// Picking elements by their positions, which gathers, scatters, pads, resizes and windows all come down to.
#pragma once

#include <functional>

#include "core/operators/builder.hpp"

namespace ferrule::core {

/// Like index_select, with the index's own shape in place of the dim.
Traced take_along(Traced self, int64_t dim, Traced index);

/// A constant [rows, columns] of int64.
Traced position_table(Builder& builder, int64_t rows, int64_t columns,
                      const std::function<int64_t(int64_t row, int64_t column)>& position);

/// Picks `count` elements along the dim: for each position, the one that `source` names.
Traced pick(Traced self, int64_t dim, int64_t count, const std::function<int64_t(int64_t)>& source);

/// A negative index counts from the end.
Traced wrap_negative(Traced index, int64_t size);

/// Where each element that `gather` would pick lies in a flattened tensor of this shape.
Traced flat_positions(const Shape& shape, int64_t dim, Traced index);

/// NumPy's advanced indexing, as one index into one dim of a rearranged tensor.
struct AdvancedIndex {
  AdvancedIndex(Traced self, const ValueIds& indices);

  /// Undoes the rearranging.
  Traced restore(Traced changed) const;

  Ints order;   ///< brings the indexed dims together
  Shape shape;  ///< in that order
  int64_t dim = 0;
  Traced base;   ///< with those dims merged into `dim`
  Traced index;  ///< in the shape that the indices broadcast to
};

}  // namespace ferrule::core
