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
  const ivec3 own_row = row_of(batch, row);
  float sum = 0.0;
  for (int at = 0; at < depth; ++at) {
    const ivec4 step = step_of(at);
    sum += left_at(own_row, step) * weight_at(batch, element % columns, step);
  }
  finish(batch, row, element % columns, sum);
}
