#version 450
#extension GL_GOOGLE_include_directive : require
// A lane for each result, where there are too few columns to fill a tile, as in a depthwise convolution.
#include "kernel.glsl"
#include "product.glsl"

void work(int group, int lane) {
  const int element = group * LANES + lane;
  if (element >= batches * rows * columns) return;
  const int batch = element / columns % batches;
  const int row = element / (columns * batches);
  const int column = element % columns;
  const ivec3 own_row = row_of(batch, row);
  ivec4 step = ivec4(0);
  float sum = 0.0;
  for (int at = 0; at < depth; at += 4) {
    sum += dot(gather_left(own_row, step, depth - at), gather_weights(batch, column, step, depth - at));
    step = step_after(step_after(step_after(step_after(step))));
  }
  finish(batch, row, column, sum);
}
