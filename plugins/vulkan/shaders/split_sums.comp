#version 450
#extension GL_GOOGLE_include_directive : require
// Adds up the sums of a product whose depth was split. They come in the slot of its left operand.
#include "kernel.glsl"
#include "product.glsl"

void work(int group, int lane) {
  const int element = group * LANES + lane;
  if (element >= batches * rows * columns) return;
  const int batch = element / (rows * columns);
  const int row = element / columns % rows;
  float sum = 0.0;
  for (int first = 0; first < splits; first += 4) {
    [[unroll]] for (int index = 0; index < 4; ++index) {
      const int split = first + index;
      const float part = left_float(partial_place(min(split, splits - 1), batch, row, element % columns));
      sum += split < splits ? part : 0.0;
    }
  }
  finish(batch, row, element % columns, sum);
}
