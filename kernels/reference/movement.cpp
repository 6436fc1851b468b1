#include <algorithm>
#include <numeric>

#include "ferrule/plugin/status.hpp"
#include "kernels/reference/kernels.hpp"

namespace ferrule::kernels::reference {

void copy(const TensorView& from, const TensorView& to) {
  in_wide_type(from.dtype, [&]<class T>(T) { map<T>(to, [](T value) { return value; }, from); });
}

void index_select(const TensorView& input, int64_t dim, const TensorView& indices, const TensorView& output) {
  check_indices(indices, input.shape[dim]);
  for (int64_t position = 0; position < indices.shape[0]; ++position)
    copy(input.sliced(dim, indices.get<int64_t>({position}), 1), output.sliced(dim, position, 1));
}

void update_slices(Update update, const TensorView& source, int64_t dim, const TensorView& indices,
                   const TensorView& output) {
  check_indices(indices, output.shape[dim]);
  in_wide_type(output.dtype, [&]<class T>(T) {
    const auto combine = [&](T old, T given) {
      switch (update) {
        case Update::kCopy: break;
        case Update::kSum: return add(old, given);
        case Update::kProduct: return multiply(old, given);
        case Update::kMaximum: return maximum(old, given);
        case Update::kMinimum: return minimum(old, given);
      }
      return given;
    };
    for (int64_t position = 0; position < indices.shape[0]; ++position) {
      const TensorView slice = output.sliced(dim, indices.get<int64_t>({position}), 1);
      map<T>(slice, combine, slice, source.sliced(dim, position, 1));
    }
  });
}

void argsort(const TensorView& input, bool descends, const TensorView& output) {
  const int64_t last = input.rank - 1;
  in_wide_type(input.dtype, [&]<class T>(T) {
    for_each_index(input.sliced(last, 0, 1), [&](Index row) {
      const std::span positions(static_cast<int64_t*>(output.data) + output.offset_of(row), input.shape[last]);
      const auto is_below = [&](int64_t left, int64_t right) {
        const auto at = [&](int64_t position) {
          return load_as<T>(input.dtype, input.data, input.offset_of(row) + position * input.strides[last]);
        };
        return at(left) < at(right) || (std::isnan(at(right)) && !std::isnan(at(left)));
      };
      std::iota(positions.begin(), positions.end(), 0);
      // Unlike stable_sort, this allocates nothing.
      std::ranges::sort(positions, [&](int64_t left, int64_t right) {
        if (is_below(left, right)) return !descends;
        return is_below(right, left) ? descends : left < right;
      });
    });
  });
}

}  // namespace ferrule::kernels::reference
