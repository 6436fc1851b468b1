#version 450
#extension GL_GOOGLE_include_directive : require
// What needs a figure of the whole row before it can write any of it. A team takes each row.
#include "kernel.glsl"
#include "functions.glsl"
#include "teams.glsl"

INPUT(rows, 0)
INPUT(weight, 1)
INPUT(bias, 2)

const uint SOFTMAX = 0, LOG_SOFTMAX = 1, LAYER_NORM = 2, RMS_NORM = 3, ROUND_ROWS = 4;
layout(constant_id = 8) const uint KIND = SOFTMAX;

const int READS_AT_ONCE = 4;

PARAMETERS {
  int row_count;
  int row_length;
  int team_size;
  float epsilon;
  float lowest;  // of the integers that a row is rounded to
  float highest;
};

// No compiler may merge it with the arithmetic around it, which would lose the digits that it keeps.
float difference(float x, float y) {
  precise const float exact = x - y;
  return exact;
}

void work(int group, int lane) {
  const int row = (group * LANES + lane) / team_size;
  const int start = min(row, row_count - 1) * row_length;
  const int own_length = row < row_count ? row_length : 0;
  // Runs a statement for each of the lane's elements, as X at the place `at`. A few elements are read at once, and before
  // anything is written, so that their reads overlap.
#define EACH(statement)                                                                                   \
  for (int first = lane & (team_size - 1); first < own_length; first += READS_AT_ONCE * team_size) {      \
    vec3 read[READS_AT_ONCE];                                                                             \
    [[unroll]] for (int index = 0; index < READS_AT_ONCE; ++index) {                                      \
      const int at = min(first + index * team_size, row_length - 1);                                      \
      read[index] = vec3(rows_float(start + at), weight_dtype == ABSENT ? 1.0 : weight_float(at), bias_float(at)); \
    }                                                                                                     \
    [[unroll]] for (int index = 0; index < READS_AT_ONCE; ++index) {                                      \
      const int at = first + index * team_size;                                                           \
      if (at < row_length) {                                                                              \
        statement;                                                                                        \
      }                                                                                                   \
    }                                                                                                     \
  }
#define X read[index].x
#define WEIGHT read[index].y
#define BIAS read[index].z

  if (KIND == SOFTMAX || KIND == LOG_SOFTMAX) {
    float largest = -INFINITY;
    EACH(largest = maximum(largest, X))
    largest = team_maximum(largest, lane, team_size);
    float sum = 0.0;
    EACH(sum += exponential(X - largest))
    sum = team_sum(sum, lane, team_size);
    const float log_of_sum = logarithm(sum);
    EACH(store_float(start + at, KIND == SOFTMAX ? exponential(difference(X, largest)) / sum : difference(X, largest) - log_of_sum))
  } else if (KIND == ROUND_ROWS) {
    float above = 0.0;
    float below = 0.0;
    EACH(above = maximum(above, X); below = maximum(below, -X))
    above = team_maximum(above, lane, team_size);
    below = team_maximum(below, lane, team_size);
    const float scale = maximum(quotient(above + below, highest - lowest), epsilon);
    const float zero = clamped(lowest + roundEven(quotient(below, scale)), lowest, highest);
    const float inverse = quotient(1.0, scale);
    EACH(store_float(start + at, (clamped(roundEven(X * inverse) + zero, lowest, highest) - zero) * scale))
  } else {
    float mean = 0.0;
    if (KIND == LAYER_NORM) {
      EACH(mean += X)
      mean = quotient(team_sum(mean, lane, team_size), float(row_length));
    }
    float squares = 0.0;
    EACH(squares += (X - mean) * (X - mean))
    const float scale = apply(RSQRT, team_sum(squares, lane, team_size) / float(row_length) + epsilon, 0.0, vec2(0.0));
    EACH(store_float(start + at, difference(X, mean) * scale * WEIGHT + BIAS))
  }
}
