// What the kernels for products share. They compute result = activation(left * weight + bias + residual) for a batch of
// [rows, depth] by [depth, columns]. For a convolution of channels-last images, the batch is its groups, a row is a
// pixel of the result, and the depth runs over the window's taps and then the channels.
#include "functions.glsl"

INPUT(left, 0)
INPUT(weight, 1)
INPUT(bias, 2)
INPUT(residual, 3)
INPUT(scales, 4)
INPUT(zeros, 5)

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

// What a step in depth adds to those three, and to the weight's place.
ivec4 step_of(int step) {
  if (KIND == MATRIX) return ivec4(step * left_strides.z, 0, 0, step * weight_strides.w);
  const int tap = step / channels;
  const int channel = step - tap * channels;
  const ivec2 reach = ivec2(tap / window_width, tap % window_width) * dilation;
  return ivec4(channel, KIND == TRANSPOSED ? -reach : reach, tap * weight_strides.z + channel * weight_strides.w);
}

float left_at(ivec3 row, ivec4 step) {
  ivec3 at = row + step.xyz;
  if (KIND == MATRIX) return left_float(at.x);
  if (at.y < 0 || at.z < 0) return 0.0;
  if (KIND == TRANSPOSED) {
    if (at.yz % stride != ivec2(0)) return 0.0;
    at.yz /= stride;
  }
  if (at.y >= image_size.x || at.z >= image_size.y) return 0.0;
  return left_float(at.x + (at.y * image_size.y + at.z) * left_strides.w);
}

int scale_place(int column, int step) { return (first_column + column) * (depth / group_size) + step / group_size; }

// A compressed weight is a matrix of [columns, depth], so its step in the place is the step in depth.
float weight_at(int batch, int column, ivec4 step) {
  const int at = batch * weight_strides.x + column * weight_strides.y + step.w;
  if (scales_dtype == ABSENT) return weight_float(at);
  const float stored = weight_dtype == NIBBLES ? float(bitfieldExtract(int(uint(weight_bytes[at / 2])), (at & 1) * 4, 4)) : weight_float(at);
  return (stored - zeros_float(scale_place(column, step.w))) * scales_float(scale_place(column, step.w));
}

void finish(int batch, int row, int column, float sum) {
  const int at = batch * result_strides.x + row * result_strides.y + (first_column + column) * result_strides.z;
  if (bias_dtype != ABSENT) sum += bias_float(batch * result_strides.w + first_column + column);
  if (residual_dtype != ABSENT) sum += residual_float(at);
  store_float(at, activate(ACTIVATION, sum, bounds));
}

int partial_place(int split, int batch, int row, int column) { return ((split * batches + batch) * rows + row) * columns + column; }
