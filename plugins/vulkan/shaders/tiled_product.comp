#version 450
#extension GL_GOOGLE_include_directive : require
// A group computes a tile of 64 by 64 through shared memory, and each lane 8 rows by 4 columns of that.
#include "kernel.glsl"
#include "product.glsl"

layout(constant_id = 10) const bool IS_SPLIT = false;
layout(constant_id = 11) const bool ARE_COLUMNS_INNERMOST = false;  // in the weight

const int TILE = 64;
const int STEPS = 16;

// One more than a row needs, so that neighbouring lanes write to different banks.
shared float left_tile[STEPS][TILE + 1];
shared float weight_tile[STEPS][TILE + 1];

void work(int group, int lane) {
  const int tiles_across = (columns + TILE - 1) / TILE;
  const int tiles_down = (rows + TILE - 1) / TILE;
  const int top = group / tiles_across % tiles_down * TILE;
  const int first = group % tiles_across * TILE;
  const int batch = group / (tiles_across * tiles_down) % batches;
  const int split = group / (tiles_across * tiles_down * batches);
  const int end = min(depth, (split + 1) * split_depth);
  // A lane loads one step of 8 rows, and computes those same rows.
  const int across = lane % STEPS;
  const int down = lane / STEPS;

  ivec3 own_rows[8];
  vec4 sums[8];
  [[unroll]] for (int at = 0; at < 8; ++at) {
    own_rows[at] = row_of(batch, min(top + down + 8 * at, rows - 1));
    sums[at] = vec4(0.0);
  }
  for (int start = split * split_depth; start < end; start += STEPS) {
    const bool is_inside = start + across < end;
    const ivec4 step = step_of(min(start + across, end - 1));
    [[unroll]] for (int at = 0; at < 8; ++at) {
      left_tile[across][down + 8 * at] = is_inside ? left_at(own_rows[at], step) : 0.0;
      const int own_step = ARE_COLUMNS_INNERMOST ? lane / TILE + 2 * at : across;
      const int column = ARE_COLUMNS_INNERMOST ? lane % TILE : down + 8 * at;
      weight_tile[own_step][column] = start + own_step < end && first + column < columns
          ? weight_at(batch, first + column, ARE_COLUMNS_INNERMOST ? step_of(start + own_step) : step) : 0.0;
    }
    barrier();
    for (int inner = 0; inner < STEPS; ++inner) {
      const vec4 weights = vec4(weight_tile[inner][across], weight_tile[inner][across + 16],
                                weight_tile[inner][across + 32], weight_tile[inner][across + 48]);
      [[unroll]] for (int at = 0; at < 8; ++at) sums[at] += left_tile[inner][down + 8 * at] * weights;
    }
    barrier();
  }
  // A loop, so that there is one copy of the activation. It reads each sum from the same place.
  for (int at = 0; at < 32; ++at) {
    const int row = top + down + 8 * (at / 4);
    const int column = first + across + 16 * (at % 4);
    const float sum = sums[0].x;
    [[unroll]] for (int next = 0; next < 8; ++next) sums[next] = vec4(sums[next].yzw, sums[min(next + 1, 7)].x);
    if (row >= rows || column >= columns) continue;
    if (IS_SPLIT) {
      store_float(partial_place(split, batch, row, column), sum);
    } else {
      finish(batch, row, column, sum);
    }
  }
}
