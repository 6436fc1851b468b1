#pragma once

#include <array>

#include <cstdint>
#include <cstring>

namespace ferrule::kernels::simd {

/// to[column][row] = from[row][column], for elements of four bytes. Strides count elements. Every instruction set has
/// vectors of four, so this needs no dispatch.
template <class T>
void transpose(const T* from, int64_t from_stride, int64_t rows, int64_t columns, T* to, int64_t to_stride) {
  using Four = float __attribute__((vector_size(16)));
  static_assert(sizeof(T) == sizeof(float));
  const auto load = [](const T* source) {
    Four four;
    std::memcpy(&four, source, sizeof(four));
    return four;
  };
  const auto store = [](Four four, T* target) { std::memcpy(target, &four, sizeof(four)); };
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  for (int64_t row = 0; row < whole_rows; row += 4) {
    const T* source = from + row * from_stride;
    for (int64_t column = 0; column < whole_columns; column += 4, source += 4) {
      const std::array in{load(source), load(source + from_stride), load(source + 2 * from_stride),
                          load(source + 3 * from_stride)};
      const std::array low{__builtin_shufflevector(in[0], in[1], 0, 4, 1, 5),
                           __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5)};
      const std::array high{__builtin_shufflevector(in[0], in[1], 2, 6, 3, 7),
                            __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7)};
      T* target = to + column * to_stride + row;
      store(__builtin_shufflevector(low[0], low[1], 0, 1, 4, 5), target);
      store(__builtin_shufflevector(low[0], low[1], 2, 3, 6, 7), target + to_stride);
      store(__builtin_shufflevector(high[0], high[1], 0, 1, 4, 5), target + 2 * to_stride);
      store(__builtin_shufflevector(high[0], high[1], 2, 3, 6, 7), target + 3 * to_stride);
    }
  }
  for (int64_t row = whole_columns < columns ? 0 : whole_rows; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column)
      to[column * to_stride + row] = from[row * from_stride + column];
  }
}

}  // namespace ferrule::kernels::simd
