#version 450
#extension GL_GOOGLE_include_directive : require
// For a few rows, where reading the weight is all the work. A team takes each result, and a lane 8 steps at a time. The
// depth and the group size are multiples of 8, and the depth is innermost in both operands.
#include "kernel.glsl"
#include "product.glsl"
#include "teams.glsl"

const int TEAM = 32;
const int READS_AT_ONCE = 3;

mat2x4 eight_of_left(int at) { return mat2x4(floats_of(left_dtype, left_four(at)), floats_of(left_dtype, left_four(at + 4))); }

// Narrow weights take one access for all eight.
mat2x4 eight_of_weight(int at) {
  if (weight_dtype == FLOAT32) return mat2x4(uintBitsToFloat(weight_four(at)), uintBitsToFloat(weight_four(at + 4)));
  const uvec4 bits = weight_dtype == NIBBLES ? uvec4(weight_words[at >> 3]) >> uvec4(0, 0, 16, 16)
                     : weight_dtype == INT8  ? weight_pairs[at >> 3].xxyy
                                             : weight_quads[at >> 3];
  return mat2x4(floats_of(weight_dtype, bits), floats_of(weight_dtype, bits.zwzw));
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
  for (int start = lane % TEAM * 8; start < depth; start += READS_AT_ONCE * TEAM * 8) {
    [[unroll]] for (int read = 0; read < READS_AT_ONCE; ++read) {
      const bool is_inside = start + read * TEAM * 8 < depth;
      const int at = is_inside ? start + read * TEAM * 8 : start;
      const mat2x4 x = eight_of_left(left_start + at);
      const mat2x4 weights = eight_of_weight(weight_start + at);
      const vec2 scaling = scaling_of(column, at);
      const float part = dot(x[0], scaled(weights[0], scaling)) + dot(x[1], scaled(weights[1], scaling));
      sum += is_inside ? part : 0.0;
    }
  }
  sum = team_sum(sum, lane, TEAM);
  if (has_work && lane % TEAM == 0) finish(batch, row, column, sum);
}
