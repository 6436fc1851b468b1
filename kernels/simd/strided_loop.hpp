#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/tensor_view.hpp"

namespace ferrule::kernels::simd {

/// Work below this many elements is not worth waking another thread for.
inline constexpr int64_t kGrain = 16384;

/// The grain, in items that each touch this many elements.
constexpr int64_t grain_for(int64_t elements) { return kGrain / std::max<int64_t>(elements, 1) + 1; }

constexpr int64_t divide_up(int64_t count, int64_t part) { return (count + part - 1) / part; }

/// Of a cache line.
inline constexpr int64_t kLineFloats = 16;
constexpr int64_t in_whole_lines(int64_t floats) { return divide_up(floats, kLineFloats) * kLineFloats; }

/// Walks views of one shape together, in the memory order of the first, with as few and as long dims as possible.
template <size_t Count>
struct StridedLoop {
  using Offsets = std::array<int64_t, Count>;

  struct Dim {
    int64_t size = 1;
    Offsets strides{};
  };

  explicit StridedLoop(const std::array<TensorView, Count>& views) {
    std::array<Dim, FERRULE_MAX_RANK> all{};
    for (int64_t dim = 0; dim < views[0].rank; ++dim) {
      all[dim].size = views[0].shape[dim];
      for (size_t view = 0; view < Count; ++view) all[dim].strides[view] = views[view].strides[dim];
    }
    std::ranges::sort(all, {}, [](const Dim& dim) { return dim.strides[0]; });
    for (const Dim& dim : all) {
      if (dim.size == 1) continue;
      Dim& last = dims[std::max<int64_t>(rank - 1, 0)];
      const auto continues = [&](int64_t inner, int64_t outer) { return inner * last.size == outer; };
      if (rank > 0 && std::ranges::equal(last.strides, dim.strides, continues)) {
        last.size *= dim.size;
      } else {
        dims[rank++] = dim;
      }
    }
  }

  /// The number of positions in the dims from `first` outwards.
  int64_t count(int64_t first = 0) const {
    int64_t total = 1;
    for (int64_t dim = first; dim < rank; ++dim) total *= dims[dim].size;
    return total;
  }

  /// Where the position-th of those lies in each view.
  Offsets offsets_of(int64_t position, int64_t first = 0) const {
    Offsets offsets{};
    for (int64_t dim = first; dim < rank; position /= dims[dim++].size) {
      for (size_t view = 0; view < Count; ++view) offsets[view] += position % dims[dim].size * dims[dim].strides[view];
    }
    return offsets;
  }

  /// Stretches of the innermost dim that follow each other along the second.
  struct Rows {
    Offsets offsets;
    int64_t length;
    int64_t count;
  };

  /// The first of those among the elements from `begin` to `end`.
  Rows rows_at(int64_t begin, int64_t end) const {
    const int64_t length = std::min(end - begin, dims[0].size - begin % dims[0].size);
    const int64_t left = dims[1].size - begin / dims[0].size % dims[1].size;
    return {offsets_of(begin), length, length < dims[0].size ? 1 : std::min(left, (end - begin) / length)};
  }

  /// Calls `row(offsets, length)` for each stretch of the innermost dim among the elements from `begin` to `end`.
  template <class Row>
  void for_each_row(int64_t begin, int64_t end, const Row& row) const {
    while (begin < end) {
      auto [offsets, length, rows] = rows_at(begin, end);
      for (begin += length * rows; rows > 0; --rows) {
        row(offsets, length);
        for (size_t view = 0; view < Count; ++view) offsets[view] += dims[1].strides[view];
      }
    }
  }

  std::array<Dim, FERRULE_MAX_RANK> dims{};  ///< innermost first
  int64_t rank = 0;
};

}  // namespace ferrule::kernels::simd
