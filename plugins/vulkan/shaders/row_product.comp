#version 450
#extension GL_GOOGLE_include_directive : require
// For a few rows, where reading the weight is all the work. A team takes each result, and a lane 8 steps at a time. The
// depth and the group size are multiples of 8, and the depth is innermost in both operands.
#include "kernel.glsl"
#include "product.glsl"
#include "teams.glsl"

layout(std430, binding = 0) readonly buffer left16 { uvec4 left_quads[]; };
layout(std430, binding = 1) readonly buffer weight16 { uvec4 weight_quads[]; };

const int TEAM = 32;

mat2x4 from_halves(uint dtype, uvec4 bits) {
  if (dtype == FLOAT16) return mat2x4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y), unpackHalf2x16(bits.z), unpackHalf2x16(bits.w));
  const vec4 even = uintBitsToFloat(bits << 16);
  const vec4 odd = uintBitsToFloat(bits & 0xFFFF0000u);
  return mat2x4(even.x, odd.x, even.y, odd.y, even.z, odd.z, even.w, odd.w);
}

// The four signed fields of this width that start at the lowest bit.
vec4 fields_of(uint bits, int width) { return vec4((ivec4(bits) << (32 - width * ivec4(1, 2, 3, 4))) >> (32 - width)); }

mat2x4 eight_of_left(int eighth) {
  if (left_dtype != FLOAT32) return from_halves(left_dtype, left_quads[eighth]);
  return mat2x4(uintBitsToFloat(left_quads[2 * eighth]), uintBitsToFloat(left_quads[2 * eighth + 1]));
}

mat2x4 eight_of_weight(int eighth) {
  if (weight_dtype == NIBBLES) return mat2x4(fields_of(weight_words[eighth], 4), fields_of(weight_words[eighth] >> 16, 4));
  if (weight_dtype == INT8) return mat2x4(fields_of(weight_pairs[eighth].x, 8), fields_of(weight_pairs[eighth].y, 8));
  if (weight_dtype != FLOAT32) return from_halves(weight_dtype, weight_quads[eighth]);
  return mat2x4(uintBitsToFloat(weight_quads[2 * eighth]), uintBitsToFloat(weight_quads[2 * eighth + 1]));
}

void work(int group, int lane) {
  const int element = (group * LANES + lane) / TEAM;
  const bool has_work = element < batches * rows * columns;
  // The rows of a column lie together, so they find its weights in the cache.
  const int row = element % rows;
  const int column = element / rows % columns;
  const int batch = has_work ? element / (rows * columns) : 0;
  const int left_start = row_of(batch, row).x;
  const int weight_start = batch * weight_strides.x + column * weight_strides.y;
  float sum = 0.0;
  for (int step = lane % TEAM * 8; step < depth && has_work; step += TEAM * 8) {
    const mat2x4 x = eight_of_left((left_start + step) / 8);
    mat2x4 weights = eight_of_weight((weight_start + step) / 8);
    if (scales_dtype != ABSENT) weights = (weights - zeros_float(scale_place(column, step))) * scales_float(scale_place(column, step));
    sum += dot(x[0], weights[0]) + dot(x[1], weights[1]);
  }
  sum = team_sum(sum, lane, TEAM);
  if (has_work && lane % TEAM == 0) finish(batch, row, column, sum);
}
