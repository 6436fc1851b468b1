#version 450
#extension GL_GOOGLE_include_directive : require
// Picks slices of [outer, size, inner] along its middle. A table that is too large for one binding comes in pieces.
#include "kernel.glsl"

INPUT(table, 0)
INPUT(indices, 1)

PARAMETERS {
  int count;
  int picks;
  int size;
  int inner;
  int piece_start;
  int piece_size;
};

void work(int group, int lane) {
  const int element = group * LANES + lane;
  if (element >= count) return;
  const int slice = element / inner;
  const int64_t index = indices_integer(slice % picks);
  if (!is_in_range(index, size)) return;
  const int row = int(index) - piece_start;
  if (row >= 0 && row < piece_size) store_bits(element, table_bits((slice / picks * piece_size + row) * inner + element % inner));
}
