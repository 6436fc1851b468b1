#version 450
#extension GL_GOOGLE_include_directive : require
// A group computes a tile of 64 columns through shared memory, and each lane 4 columns of some rows. The next steps in
// depth are read into registers while the last ones are multiplied, as a GPU with few groups has no other work to wait in.
#include "kernel.glsl"
#include "product.glsl"

layout(constant_id = 10) const bool IS_SPLIT = false;
layout(constant_id = 11) const int OWN_ROWS = 8;  // of a lane: 2, 4 or 8
// Whether both operands have each four steps side by side, and under one scale.
layout(constant_id = 12) const bool IS_IN_FOURS = false;

const int TILE_ROWS = 8 * OWN_ROWS;
const int TILE_COLUMNS = 64;
const int FOURS_OF_A_TILE = 8;
const int STEPS = 4 * FOURS_OF_A_TILE;

// Each entry holds four steps. It lies at its row or column xor its first index, which spreads both the writes and the
// reads over all banks.
shared vec4 left_tile[FOURS_OF_A_TILE][TILE_ROWS];
shared vec4 weight_tile[FOURS_OF_A_TILE][TILE_COLUMNS];

// A lane carries the same four steps of every sixteenth row and column into the tiles.
ivec3 carried_rows[OWN_ROWS / 2];
uvec4 carried_left[OWN_ROWS / 2];
bool is_in_image[OWN_ROWS / 2];
uvec4 carried_weights[4];
vec2 carried_scaling[4];

void read_ahead(int batch, int first_of_lane, int at, int end) {
  const ivec4 step = step_of(at < end ? at : 0);
  [[unroll]] for (int index = 0; index < OWN_ROWS / 2; ++index) {
    const int place = left_place(carried_rows[index], step);
    is_in_image[index] = place >= 0;
    carried_left[index] = IS_IN_FOURS ? left_four(max(place, 0)) : floatBitsToUint(gather_left(carried_rows[index], step, end - at));
  }
  [[unroll]] for (int index = 0; index < 4; ++index) {
    const int column = min(first_of_lane + 16 * index, columns - 1);
    carried_weights[index] = IS_IN_FOURS ? weight_four(weight_place(batch, column, step))
                                         : floatBitsToUint(gather_weights(batch, column, step, end - at));
    if (IS_IN_FOURS) carried_scaling[index] = scaling_of(column, step.x);
  }
}

void fill_tiles(int four, int line, bool is_in_depth) {
  [[unroll]] for (int index = 0; index < OWN_ROWS / 2; ++index) {
    left_tile[four][(line ^ four) + 16 * index] = !IS_IN_FOURS ? uintBitsToFloat(carried_left[index])
        : mix(vec4(0.0), floats_of(left_dtype, carried_left[index]), bvec4(is_in_depth && is_in_image[index]));
  }
  [[unroll]] for (int index = 0; index < 4; ++index) {
    weight_tile[four][(line ^ four) + 16 * index] = !IS_IN_FOURS ? uintBitsToFloat(carried_weights[index])
        : mix(vec4(0.0), scaled(floats_of(weight_dtype, carried_weights[index]), carried_scaling[index]), bvec4(is_in_depth));
  }
}

vec4 sums[OWN_ROWS];

void multiply_tiles(int down, int across) {
  [[unroll]] for (int four = 0; four < FOURS_OF_A_TILE; ++four) {
    const int column = across ^ four;
    const mat4 weights = transpose(mat4(weight_tile[four][column], weight_tile[four][column + 16],
                                        weight_tile[four][column + 32], weight_tile[four][column + 48]));
    [[unroll]] for (int index = 0; index < OWN_ROWS; ++index) {
      const vec4 x = left_tile[four][(down ^ four) + 8 * index];
      sums[index] = fma(x.wwww, weights[3], fma(x.zzzz, weights[2], fma(x.yyyy, weights[1], fma(x.xxxx, weights[0], sums[index]))));
    }
  }
}

void work(int group, int lane) {
  const int tiles_across = (columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
  const int tiles_down = (rows + TILE_ROWS - 1) / TILE_ROWS;
  const int top = group / tiles_across % tiles_down * TILE_ROWS;
  const int first = group % tiles_across * TILE_COLUMNS;
  const int batch = group / (tiles_across * tiles_down) % batches;
  const int split = group / (tiles_across * tiles_down * batches);
  const int end = min(depth, (split + 1) * split_depth);
  const int four = lane & 7;
  const int line = lane >> 3;
  // Of four neighbouring lanes, two pairs share their rows and two their columns, so that each read of a tile is shared.
  const int across = (lane >> 1) & 15;
  const int down = (lane & 1) | (lane >> 5 << 1);

  [[unroll]] for (int index = 0; index < OWN_ROWS / 2; ++index) carried_rows[index] = row_of(batch, min(top + line + 16 * index, rows - 1));
  [[unroll]] for (int index = 0; index < OWN_ROWS; ++index) sums[index] = vec4(0.0);
  // The first turn only reads, and the last only multiplies.
  for (int start = split * split_depth; start < end + STEPS; start += STEPS) {
    if (start < end) read_ahead(batch, first + line, start + 4 * four, end);
    if (start > split * split_depth) multiply_tiles(down, across);
    if (start >= end) break;
    barrier();
    fill_tiles(four, line, start + 4 * four < end);
    barrier();
  }

  const ivec4 own_columns = first + across + ivec4(0, 16, 32, 48);
  // All reads come before the first write, so that they overlap.
  [[unroll]] for (int index = 0; index < OWN_ROWS; ++index) {
    [[unroll]] for (int part = 0; part < 4; ++part)
      sums[index][part] = with_addends(batch, min(top + down + 8 * index, rows - 1), min(own_columns[part], columns - 1), sums[index][part]);
  }
  // A loop, so that there are few copies of the activation. It reads each row's sums from the same place.
  for (int row = top + down; row < min(rows, top + TILE_ROWS); row += 8) {
    [[unroll]] for (int part = 0; part < 4; ++part) {
      if (own_columns[part] >= columns) continue;
      if (IS_SPLIT) {
        store_float(partial_place(split, batch, row, own_columns[part]), sums[0][part]);
      } else {
        store_activated(batch, row, own_columns[part], sums[0][part]);
      }
    }
    [[unroll]] for (int index = 1; index < OWN_ROWS; ++index) sums[index - 1] = sums[index];
  }
}
