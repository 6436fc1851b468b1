#include "kernels/reference/kernels.hpp"

namespace ferrule::kernels::reference {
namespace {

template <class T>
void reduce_group(Reduction reduction, const TensorView& group, const TensorView& output, const Index& place) {
  const bool wants_maximum = reduction == Reduction::kMaximum || reduction == Reduction::kIndexOfMaximum;
  T sum = 0;
  T best = 0;
  int64_t best_position = 0;
  int64_t position = 0;
  for_each_index(group, [&](const Index& index) {
    const T value = group.get<T>(index);
    sum = add(sum, value);
    // The first NaN beats everything, and the first of equals wins.
    const bool is_better = !std::isnan(best) && (std::isnan(value) || (wants_maximum ? value > best : value < best));
    if (position == 0 || is_better) {
      best = value;
      best_position = position;
    }
    ++position;
  });
  if (reduction == Reduction::kIndexOfMaximum || reduction == Reduction::kIndexOfMinimum) {
    output.set(place, best_position);
  } else {
    output.set(place, reduction == Reduction::kSum ? sum : best);
  }
}

}  // namespace

void reduce(Reduction reduction, const TensorView& input, const TensorView& output) {
  for_each_index(output, [&](const Index& place) {
    TensorView group = input;
    for (int64_t dim = 0; dim < input.rank; ++dim) {
      if (output.shape[dim] != 1) group = group.sliced(dim, place[dim], 1);
    }
    in_wide_type(input.dtype, [&]<class T>(T) { reduce_group<T>(reduction, group, output, place); });
  });
}

void cumulative_sum(const TensorView& input, int64_t dim, const TensorView& output) {
  in_wide_type(input.dtype, [&]<class T>(T) {
    for_each_index(input.sliced(dim, 0, 1), [&](Index index) {
      for (T sum = 0; index[dim] < input.shape[dim]; ++index[dim]) {
        sum = add(sum, input.get<T>(index));
        output.set(index, sum);
      }
    });
  });
}

}  // namespace ferrule::kernels::reference
