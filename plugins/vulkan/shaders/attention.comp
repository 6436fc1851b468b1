#version 450
#extension GL_GOOGLE_include_directive : require
// A group takes a few queries of one head through the keys, a block at a time. It keeps a running softmax, so the scores
// never reach memory.
#include "kernel.glsl"
#include "functions.glsl"
#include "teams.glsl"

INPUT(query, 0)
INPUT(key, 1)
INPUT(value, 2)
INPUT(bias, 3)
INPUT(flags, 4)

// What a flag that is set does to its score.
const uint SHOWS = 0, HIDES = 1;
layout(constant_id = 8) const uint FLAG = SHOWS;
layout(constant_id = 9) const int QUERIES = 8;  // of each group: 1 or 8
layout(constant_id = 10) const int ITEMS = 16;  // of the results, for each lane
layout(constant_id = 11) const bool IS_CAUSAL = false;
layout(constant_id = 12) const bool SKIPS_HIDDEN_KEYS = false;

const int MOST_DEPTH = 256;

struct Matrices {
  ivec4 leading_strides;  // from the innermost of the dims before the last two outwards
  int heads_sharing;      // one matrix, along the first of those
  int row_stride;
  int column_stride;
};

PARAMETERS {
  Matrices of_query;
  Matrices of_key;
  Matrices of_value;
  Matrices of_bias;
  Matrices of_flags;
  Matrices of_result;
  ivec4 leading_sizes;
  int query_count;
  int key_count;
  int depth;
  int value_depth;
  float scale;
  float fill;
  int is_safe;  // A query that sees no key then gives zeros, and not NaN.
};

shared float queries[QUERIES][MOST_DEPTH];
shared float weights[QUERIES][LANES];
shared float shrinking[QUERIES];  // of what has been summed, when a block brings a new maximum
shared float totals[QUERIES];
shared int last_visible;

int start_of(Matrices matrices, ivec4 head) {
  const ivec4 parts = ivec4(head.x / matrices.heads_sharing, head.yzw) * matrices.leading_strides;
  return parts.x + parts.y + parts.z + parts.w;
}

#define PLACE(matrices, row, column) (start_of(matrices, head) + (row) * matrices.row_stride + (column) * matrices.column_stride)

void work(int group, int lane) {
  const int blocks = (query_count + QUERIES - 1) / QUERIES;
  const int top = group % blocks * QUERIES;
  const int own_queries = min(QUERIES, query_count - top);
  const ivec4 sizes = leading_sizes;
  const int matrix = group / blocks;
  const ivec4 head = matrix / ivec4(1, sizes.x, sizes.x * sizes.y, sizes.x * sizes.y * sizes.z) % sizes;

  for (int at = lane; at < QUERIES * depth; at += LANES)
    queries[at / depth][at % depth] = query_float(PLACE(of_query, top + min(at / depth, own_queries - 1), at % depth)) * scale;
  if (lane == 0) last_visible = 0;
  barrier();
  int end = IS_CAUSAL ? min(key_count, top + own_queries) : key_count;
  if (SKIPS_HIDDEN_KEYS) {
    int last = 0;
    for (int at = lane; at < own_queries * key_count; at += LANES) {
      if (flags_bits(PLACE(of_flags, top + at / key_count, at % key_count)).x != 0u) last = max(last, at % key_count);
    }
    atomicMax(last_visible, last);
    barrier();
    end = last_visible + 1;
  }

  // The lanes form a team for each query.
  const int team_size = LANES / QUERIES;
  const int team = lane / team_size;
  float largest = -INFINITY;
  float total = 0.0;
  float sums[ITEMS];
  for (int item = 0; item < ITEMS; ++item) sums[item] = 0.0;
  for (int start = 0; start < end; start += LANES) {
    const int own_key = min(start + lane, end - 1);
    float scores[QUERIES];
    for (int row = 0; row < QUERIES; ++row) scores[row] = 0.0;
    const int key_start = PLACE(of_key, own_key, 0);
    for (int step = 0; step < depth; ++step) {
      const float number = key_float(key_start + step * of_key.column_stride);
      [[unroll]] for (int row = 0; row < QUERIES; ++row) scores[row] += queries[row][step] * number;
    }
    [[unroll]] for (int row = 0; row < QUERIES; ++row) {
      const int own_query = top + min(row, own_queries - 1);
      float score = scores[row] + bias_float(PLACE(of_bias, own_query, own_key));
      const bool is_set = flags_bits(PLACE(of_flags, own_query, own_key)).x != 0u;
      // PyTorch adds a bool mask, so a NaN behind it spreads.
      if (flags_dtype != ABSENT) score = FLAG == HIDES ? (is_set ? fill : score) : score + (is_set ? 0.0 : -INFINITY);
      weights[row][lane] = start + lane >= end || (IS_CAUSAL && own_key > own_query) ? -INFINITY : score;
    }
    barrier();

    float next = largest;
    for (int at = lane % team_size; at < LANES; at += team_size) next = maximum(next, weights[team][at]);
    next = team_maximum(next, lane, team_size);
    const float base = next == -INFINITY ? 0.0 : next;
    float added = 0.0;
    for (int at = lane % team_size; at < LANES; at += team_size) added += weights[team][at] = exponential(weights[team][at] - base);
    const float factor = exponential(largest - base);
    if (lane % team_size == 0) shrinking[team] = factor;
    total = total * factor + team_sum(added, lane, team_size);
    largest = next;

    [[unroll]] for (int item = 0; item < ITEMS; ++item) {
      const int row = (item * LANES + lane) / value_depth;
      if (row >= own_queries) continue;
      const int count = min(LANES, (IS_CAUSAL ? min(end, top + row + 1) : end) - start);
      const int value_start = PLACE(of_value, start, (item * LANES + lane) % value_depth);
      float sum = 0.0;
      for (int at = 0; at < count; ++at) sum += weights[row][at] * value_float(value_start + at * of_value.row_stride);
      sums[item] = sums[item] * shrinking[row] + sum;
    }
    barrier();
  }

  if (lane % team_size == 0) totals[team] = total;
  barrier();
  [[unroll]] for (int item = 0; item < ITEMS; ++item) {
    const int row = (item * LANES + lane) / value_depth;
    if (row >= own_queries) continue;
    const float divisor = totals[row] != 0.0 ? totals[row] : is_safe != 0 ? 1.0 : not_a_number();
    store_float(PLACE(of_result, top + row, (item * LANES + lane) % value_depth), sums[item] / divisor);
  }
}
