#version 450
#extension GL_GOOGLE_include_directive : require
// A group takes a few queries of one head through the keys, a block at a time. It keeps a running softmax, so the scores
// never reach memory.
#include "kernel.glsl"
#include "fours.glsl"
#include "functions.glsl"
#include "teams.glsl"

INPUT(query, 0)
INPUT(key, 1)
INPUT(value, 2)
INPUT(bias, 3)
INPUT(flags, 4)
FOURS(key, 1)
FOURS(value, 2)

// What a flag that is set does to its score.
const uint SHOWS = 0, HIDES = 1;
layout(constant_id = 8) const uint FLAG = SHOWS;
layout(constant_id = 9) const int QUERIES = 4;  // of each group: 1 or 4
layout(constant_id = 10) const bool IS_IN_FOURS = false;  // Keys and values have each four features side by side.
layout(constant_id = 11) const bool IS_CAUSAL = false;
layout(constant_id = 12) const bool SKIPS_HIDDEN_KEYS = false;

const int MOST_DEPTH = 256;
const int READS_AT_ONCE = 4;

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
  int lanes_across;  // a value's features, four to a lane: a power of two
};

shared vec4 queries[QUERIES][MOST_DEPTH / 4];  // with zeros behind their features
shared float weights[QUERIES][LANES];
shared float shrinking[QUERIES];  // of what has been summed, when a block brings a new maximum
shared float totals[QUERIES];
shared vec4 parts[LANES];
shared int last_visible;

int start_of(Matrices matrices, ivec4 head) {
  const ivec4 terms = ivec4(head.x / matrices.heads_sharing, head.yzw) * matrices.leading_strides;
  return terms.x + terms.y + terms.z + terms.w;
}

#define PLACE(matrices, row, column) (start_of(matrices, head) + (row) * matrices.row_stride + (column) * matrices.column_stride)

// Four features of a row from `first` on, with zeros from `count` on. It reads valid places whatever `first` is, as a
// read behind a branch would wait for the one before it.
#define FEATURES(name)                                                                                                \
  vec4 name##_features(int row_start, int first, int count) {                                                         \
    const ivec4 features = first + ivec4(0, 1, 2, 3);                                                                 \
    const ivec4 at = row_start + min(features, count - 1) * of_##name.column_stride;                                  \
    const vec4 four = vec4(name##_float(at.x), name##_float(at.y), name##_float(at.z), name##_float(at.w));           \
    return mix(vec4(0.0), four, lessThan(features, ivec4(count)));                                                    \
  }
FEATURES(query)
FEATURES(key)
FEATURES(value)

#define READ(name, row_start, first, count)                                                                           \
  (IS_IN_FOURS ? mix(vec4(0.0), floats_of(name##_dtype, name##_four(row_start + min(first, count - 4))), bvec4(first < count)) \
               : name##_features(row_start, first, count))

void work(int group, int lane) {
  const int blocks = (query_count + QUERIES - 1) / QUERIES;
  const int top = group % blocks * QUERIES;
  const int own_queries = min(QUERIES, query_count - top);
  const ivec4 sizes = leading_sizes;
  const int matrix = group / blocks;
  const ivec4 head = matrix / ivec4(1, sizes.x, sizes.x * sizes.y, sizes.x * sizes.y * sizes.z) % sizes;

  const int fours = (depth + 4 * READS_AT_ONCE - 1) / (4 * READS_AT_ONCE) * READS_AT_ONCE;
  for (int at = lane; at < QUERIES * fours; at += LANES) {
    const int first = at % fours * 4;
    const vec4 four = query_features(PLACE(of_query, top + min(at / fours, own_queries - 1), 0), first, depth);
    queries[at / fours][at % fours] = mix(vec4(0.0), four * scale, lessThan(first + ivec4(0, 1, 2, 3), ivec4(depth)));
  }
  if (lane == 0) last_visible = 0;
  barrier();
  int end = IS_CAUSAL ? min(key_count, top + own_queries) : key_count;
  if (SKIPS_HIDDEN_KEYS) {
    int last = 0;
    for (int at = lane; at < own_queries * key_count; at += LANES) {
      last = max(last, at % key_count * int(flags_bits(PLACE(of_flags, top + at / key_count, at % key_count)).x != 0u));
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
  // For the values, a lane takes four features of every few keys, for all queries.
  const int feature = (lane & (lanes_across - 1)) * 4;
  const int key_step = LANES / lanes_across;
  vec4 sums[QUERIES];
  [[unroll]] for (int row = 0; row < QUERIES; ++row) sums[row] = vec4(0.0);
  for (int start = 0; start < end; start += LANES) {
    const int own_key = min(start + lane, end - 1);
    float scores[QUERIES];
    for (int row = 0; row < QUERIES; ++row) scores[row] = 0.0;
    const int key_start = PLACE(of_key, own_key, 0);
    for (int first = 0; first < fours; first += READS_AT_ONCE) {
      [[unroll]] for (int read = 0; read < READS_AT_ONCE; ++read) {
        const vec4 four = READ(key, key_start, 4 * (first + read), depth);
        [[unroll]] for (int row = 0; row < QUERIES; ++row) scores[row] += dot(queries[row][first + read], four);
      }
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

    [[unroll]] for (int row = 0; row < QUERIES; ++row) sums[row] *= shrinking[row];
    const int count = min(LANES, end - start);
    for (int first = lane / lanes_across; first < count; first += READS_AT_ONCE * key_step) {
      [[unroll]] for (int read = 0; read < READS_AT_ONCE; ++read) {
        const int at = first + read * key_step;
        const vec4 four = READ(value, PLACE(of_value, start + min(at, count - 1), 0), feature, value_depth);
        [[unroll]] for (int row = 0; row < QUERIES; ++row) {
          // A value that is left out must not be multiplied by zero, as it may be infinite.
          const bool counts = at < count && (!IS_CAUSAL || start + at <= top + row);
          sums[row] = mix(sums[row], sums[row] + weights[row][min(at, count - 1)] * four, bvec4(counts));
        }
      }
    }
    barrier();
  }

  if (lane % team_size == 0) totals[team] = total;
  // Each turn adds up the lanes' sums for one query, which it reads from the same place.
  for (int row = 0; row < own_queries; ++row) {
    barrier();
    parts[lane] = sums[0];
    [[unroll]] for (int next = 1; next < QUERIES; ++next) sums[next - 1] = sums[next];
    barrier();
    const float divisor = totals[row] != 0.0 ? totals[row] : is_safe != 0 ? 1.0 : not_a_number();
    for (int column = lane; column < value_depth; column += LANES) {
      float sum = 0.0;
      for (int at = column / 4; at < LANES; at += lanes_across) sum += parts[at][column & 3];
      store_float(PLACE(of_result, top + row, column), sum / divisor);
    }
  }
}
