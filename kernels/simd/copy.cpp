#include "kernels/simd/copy.hpp"

#include <algorithm>
#include <utility>

#include "kernels/simd/transpose.hpp"

namespace ferrule::kernels::simd {
namespace {

/// In pieces of a fixed size, which the compiler turns into vector stores.
template <class T>
void fill(T* to, int64_t count, T value) {
  constexpr int64_t kPiece = 64 / sizeof(T);
  for (; count >= kPiece; count -= kPiece) to = std::fill_n(to, kPiece, value);
  std::fill_n(to, count, value);
}

}  // namespace

StridedCopy::StridedCopy(const TensorView& from, const TensorView& to)
    : loop_({to, from}), from_offset_(from.offset), to_offset_(to.offset), element_size_(size_of(to.dtype)) {
  // A tile spans the dim that is dense in the destination and the one that is dense in the source.
  for (int64_t dim = 2; dim < loop_.rank && loop_.dims[0].strides[1] > 1; ++dim) {
    if (loop_.dims[dim].strides[1] == 1) std::swap(loop_.dims[1], loop_.dims[dim]);
  }
}

template <class T>
void StridedCopy::copy(plugin::Host host, const T* from, T* to) const {
  const auto& columns = loop_.dims[0];
  if (columns.strides[0] == 1 && (columns.strides[1] == 0 || columns.strides[1] == 1)) {
    host.parallel_for(loop_.count(), kGrain, [&](int64_t begin, int64_t end) {
      loop_.for_each_row(begin, end, [&](const auto& at, int64_t length) {
        columns.strides[1] == 0 ? fill(to + at[0], length, from[at[1]])
                                : void(std::copy_n(from + at[1], length, to + at[0]));
      });
    });
    return;
  }
  const auto& rows = loop_.dims[1];
  if (rows.size == 1) {
    host.parallel_for(columns.size, kGrain, [=, strides = columns.strides](int64_t begin, int64_t end) {
      const auto [to_stride, from_stride] = strides;
      for (int64_t at = begin; at < end; ++at) to[at * to_stride] = from[at * from_stride];
    });
    return;
  }
  const int64_t tile_rows = std::clamp<int64_t>(1024 / columns.size, 16, 256);
  const int64_t tiles = divide_up(rows.size, tile_rows);
  host.parallel_for(loop_.count(2) * tiles, grain_for(tile_rows * columns.size), [&](int64_t begin, int64_t end) {
    const auto [to_stride, from_stride] = rows.strides;
    for (int64_t tile = begin; tile < end; ++tile) {
      const auto at = loop_.offsets_of(tile / tiles, 2);
      const int64_t first = tile % tiles * tile_rows;
      const int64_t last = std::min(first + tile_rows, rows.size);
      if constexpr (sizeof(T) == 4) {
        if (columns.strides[0] == 1 && from_stride == 1) {
          transpose(from + at[1] + first, columns.strides[1], columns.size, last - first,
                    to + at[0] + first * to_stride, to_stride);
          continue;
        }
      }
      for (int64_t column = 0; column < columns.size; ++column) {
        T* target = to + at[0] + column * columns.strides[0];
        const T* source = from + at[1] + column * columns.strides[1];
        for (int64_t row = first; row < last; ++row) target[row * to_stride] = source[row * from_stride];
      }
    }
  });
}

void StridedCopy::operator()(plugin::Host host, const void* from, void* to) const {
  if (from == to || loop_.count() == 0) return;
  const auto copy_as = [&]<class T>(T) {
    copy(host, static_cast<const T*>(from) + from_offset_, static_cast<T*>(to) + to_offset_);
  };
  switch (element_size_) {
    case 1: return copy_as(uint8_t{});
    case 2: return copy_as(uint16_t{});
    case 4: return copy_as(uint32_t{});
    default: return copy_as(uint64_t{});
  }
}

}  // namespace ferrule::kernels::simd
