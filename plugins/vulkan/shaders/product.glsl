// What the kernels for products share. They compute result = activation(left * weight + bias + residual) for a batch of
// [rows, depth] by [depth, columns]. For a convolution of channels-last images, the batch is its groups, a row is a
// pixel of the result, and the depth runs over the window's taps and then the channels.
#include "fours.glsl"
#include "functions.glsl"

INPUT(left, 0)
INPUT(weight, 1)
INPUT(bias, 2)
INPUT(residual, 3)
INPUT(scales, 4)
INPUT(zeros, 5)
FOURS(left, 0)
FOURS(weight, 1)

const uint MATRIX = 0, CONVOLUTION = 1, TRANSPOSED = 2;
layout(constant_id = 8) const uint KIND = MATRIX;
layout(constant_id = 9) const uint ACTIVATION = SAME;

PARAMETERS {
  int batches;
  int rows;
  int columns;
  int depth;
  ivec4 left_strides;    // of a batch, a row and a step in depth; and of a pixel
  ivec4 weight_strides;  // of a batch, a column, a tap and a channel
  ivec4 result_strides;  // of a batch, a row and a column; and the bias's of a batch
  // These pairs are for an image's rows and columns.
  ivec2 image_size;
  ivec2 result_size;
  ivec2 stride;
  ivec2 padding;
  ivec2 dilation;
  vec2 bounds;
  int window_width;
  int channels;      // of each tap
  int group_size;    // the weights that share a scale
  int first_column;  // of the piece of the weight that is bound
  int splits;        // of the depth, whose sums are added up afterwards
  int split_depth;
};

// Where a row starts in `left`, and the top left of its window.
ivec3 row_of(int batch, int row) {
  if (KIND == MATRIX) return ivec3(batch * left_strides.x + row * left_strides.y, 0, 0);
  const int line = row / result_size.y;
  const ivec2 pixel = ivec2(line % result_size.x, row - line * result_size.y);
  return ivec3(batch * left_strides.x + line / result_size.x * left_strides.y,
               KIND == TRANSPOSED ? pixel + padding : pixel * stride - padding);
}

// A step in depth, as its channel, its row and column in the window, and its tap. A matrix has only the first.
ivec4 step_of(int at) {
  if (KIND == MATRIX) return ivec4(at, 0, 0, 0);
  const int tap = at / channels;
  const int line = tap / window_width;
  return ivec4(at - tap * channels, line, tap - line * window_width, tap);
}

// Without a division.
ivec4 step_after(ivec4 step) {
  if (KIND == MATRIX || step.x + 1 < channels) return step + ivec4(1, 0, 0, 0);
  return step.z + 1 < window_width ? ivec4(0, step.y, step.zw + 1) : ivec4(0, step.y + 1, 0, step.w + 1);
}

// Negative in the padding.
int left_place(ivec3 row, ivec4 step) {
  if (KIND == MATRIX) return row.x + step.x * left_strides.z;
  const ivec2 reach = KIND == TRANSPOSED ? row.yz - step.yz * dilation : row.yz + step.yz * dilation;
  const ivec2 pixel = KIND == TRANSPOSED ? max(reach, 0) / stride : reach;
  const bool is_on_a_pixel = KIND != TRANSPOSED || pixel * stride == reach;
  const int place = row.x + step.x + (pixel.x * image_size.y + pixel.y) * left_strides.w;
  return is_on_a_pixel && all(lessThan(uvec2(pixel), uvec2(image_size))) ? place : -1;
}

int weight_place(int batch, int column, ivec4 step) {
  return batch * weight_strides.x + column * weight_strides.y + step.w * weight_strides.z + step.x * weight_strides.w;
}

// The zero point and the scale of a compressed weight, which is a matrix of [columns, depth].
vec2 scaling_of(int column, int at) {
  if (scales_dtype == ABSENT) return vec2(0.0, 1.0);
  const int place = (first_column + column) * (depth / group_size) + at / group_size;
  return vec2(zeros_float(place), scales_float(place));
}

vec4 scaled(vec4 stored, vec2 scaling) { return scales_dtype == ABSENT ? stored : (stored - scaling.x) * scaling.y; }

// These two read four steps one by one, and give zero for those from `count` on. They read a valid place even then,
// as a read behind a branch would wait for the one before it.
vec4 gather_left(ivec3 row, ivec4 step, int count) {
  vec4 four;
  [[unroll]] for (int index = 0; index < 4; ++index, step = step_after(step)) {
    const int place = index < count ? left_place(row, step) : -1;
    const float number = left_float(max(place, 0));
    four[index] = place >= 0 ? number : 0.0;
  }
  return four;
}

vec4 gather_weights(int batch, int column, ivec4 step, int count) {
  vec4 four;
  [[unroll]] for (int index = 0; index < 4; ++index, step = step_after(step)) {
    const ivec4 valid = index < count ? step : ivec4(0);
    const int at = weight_place(batch, column, valid);
    const float stored = weight_dtype == NIBBLES ? float(bitfieldExtract(int(uint(weight_bytes[at >> 1])), (at & 1) * 4, 4)) : weight_float(at);
    const float number = scaled(vec4(stored), scaling_of(column, valid.x)).x;
    four[index] = index < count ? number : 0.0;
  }
  return four;
}

int result_place(int batch, int row, int column) {
  return batch * result_strides.x + row * result_strides.y + (first_column + column) * result_strides.z;
}

float with_addends(int batch, int row, int column, float sum) {
  if (bias_dtype != ABSENT) sum += bias_float(batch * result_strides.w + first_column + column);
  return residual_dtype == ABSENT ? sum : sum + residual_float(result_place(batch, row, column));
}

void store_activated(int batch, int row, int column, float sum) {
  store_float(result_place(batch, row, column), activate(ACTIVATION, sum, bounds));
}

void finish(int batch, int row, int column, float sum) { store_activated(batch, row, column, with_addends(batch, row, column, sum)); }

int partial_place(int split, int batch, int row, int column) { return ((split * batches + batch) * rows + row) * columns + column; }
