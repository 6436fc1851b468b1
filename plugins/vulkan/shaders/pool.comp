#version 450
#extension GL_GOOGLE_include_directive : require
// Maxima and averages over windows of channels-last images.
#include "kernel.glsl"
#include "functions.glsl"

INPUT(image, 0)

layout(constant_id = 8) const bool IS_MAXIMUM = false;
layout(constant_id = 9) const bool IS_ADAPTIVE = false;

// Each pair is for rows and columns.
PARAMETERS {
  ivec2 size;
  ivec2 result_size;
  ivec2 window;
  ivec2 stride;
  ivec2 padding;
  ivec2 dilation;
  int count;
  int channels;
  int counts_padding;
  float divisor;  // 0 unless it is given
};

void work(int group, int lane) {
  const int element = group * LANES + lane;
  if (element >= count) return;
  const int pixel = element / channels;
  const ivec2 position = ivec2(pixel / result_size.y % result_size.x, pixel % result_size.y);
  ivec2 start = position * stride - padding;
  // With ceil_mode a window can hang over the padding too, and that part never counts.
  ivec2 stop = min(start + (window - 1) * dilation + 1, size + padding);
  if (IS_ADAPTIVE) {
    start = position * size / result_size;
    stop = ((position + 1) * size + result_size - 1) / result_size;
  }
  const ivec2 begin = start + (max(-start, 0) + dilation - 1) / dilation * dilation;
  const ivec2 end = min(stop, size);
  const int first_row = pixel / (result_size.x * result_size.y) * size.x;
  float total = IS_MAXIMUM ? -INFINITY : 0.0;
  for (int row = begin.x; row < end.x; row += dilation.x) {
    float of_row = IS_MAXIMUM ? -INFINITY : 0.0;
    for (int column = begin.y; column < end.y; column += dilation.y) {
      const float x = image_float(((first_row + row) * size.y + column) * channels + element % channels);
      of_row = IS_MAXIMUM ? maximum(of_row, x) : of_row + x;
    }
    total = IS_MAXIMUM ? maximum(total, of_row) : total + of_row;
  }
  const ivec2 counted = counts_padding != 0 ? stop - start : end - begin;
  store_float(element, IS_MAXIMUM ? total : quotient(total, divisor != 0.0 ? divisor : float(counted.x * counted.y)));
}
