#version 450
#extension GL_GOOGLE_include_directive : require
// Sums, means, extremes and their places, over up to four groups of dims. A team takes each result.
#include "kernel.glsl"
#include "functions.glsl"

INPUT(source, 0)

const uint SUM = 0, MEAN = 1, LARGEST = 2, SMALLEST = 3;
layout(constant_id = 8) const uint KIND = SUM;
layout(constant_id = 9) const bool GIVES_PLACE = false;

// From the innermost dim outwards.
PARAMETERS {
  ivec4 kept_sizes;
  ivec4 kept_strides;
  ivec4 reduced_sizes;
  ivec4 reduced_strides;
  int result_count;
  int reduced_count;
  int team_size;
};

// A pipeline uses only one of the two numbers.
struct Part {
  float real;
  int64_t whole;
  int place;  // -1 if it has no element yet
};

shared float reals[LANES];
shared int64_t wholes[LANES];
shared int places[LANES];

int offset_of(int index, ivec4 sizes, ivec4 strides) {
  const int second = index / sizes.x;
  const int third = second / sizes.y;
  const int fourth = third / sizes.z;
  return (index - second * sizes.x) * strides.x + (second - third * sizes.y) * strides.y +
         (third - fourth * sizes.z) * strides.z + fourth * strides.w;
}

// A NaN beats every number, and of equals the earlier wins.
Part combined(Part x, Part y) {
  if (KIND == SUM || KIND == MEAN) return Part(x.real + y.real, x.whole + y.whole, 0);
  const bool is_float = source_dtype >= FLOAT16;
  const bool is_tie = is_float ? x.real == y.real || (is_nan(x.real) && is_nan(y.real)) : x.whole == y.whole;
  const bool is_x_beyond = is_float ? is_nan(x.real) || (KIND == LARGEST ? x.real > y.real : x.real < y.real)
                                    : (KIND == LARGEST ? x.whole > y.whole : x.whole < y.whole);
  if (y.place < 0 || (x.place >= 0 && (is_tie ? x.place < y.place : is_x_beyond))) return x;
  return y;
}

Part part_of(int lane) { return Part(reals[lane], wholes[lane], places[lane]); }

void share(int lane, Part part) {
  reals[lane] = part.real;
  wholes[lane] = part.whole;
  places[lane] = part.place;
}

void work(int group, int lane) {
  const int result = (group * LANES + lane) / team_size;
  const int member = lane & (team_size - 1);
  const int start = offset_of(min(result, result_count - 1), kept_sizes, kept_strides);
  const Part none = Part(0.0, 0l, -1);
  // Short runs are summed apart, so that a long sum keeps its digits.
  Part total = none;
  Part run = none;
  for (int index = member, turn = 1; index < reduced_count && result < result_count; index += team_size, ++turn) {
    const int at = start + offset_of(index, reduced_sizes, reduced_strides);
    run = combined(run, source_dtype >= FLOAT16 ? Part(source_float(at), 0l, index) : Part(0.0, source_integer(at), index));
    if ((turn & 63) == 0) {
      total = combined(total, run);
      run = none;
    }
  }
  share(lane, combined(total, run));
  for (int step = team_size / 2; step > 0; step /= 2) {
    barrier();
    if (member < step) share(lane, combined(part_of(lane), part_of(lane + step)));
  }
  if (member != 0 || result >= result_count) return;
  if (GIVES_PLACE || source_dtype < FLOAT16) {
    store_integer(result, GIVES_PLACE ? int64_t(places[lane]) : wholes[lane]);
  } else {
    store_float(result, KIND == MEAN ? quotient(reals[lane], float(reduced_count)) : reals[lane]);
  }
}
