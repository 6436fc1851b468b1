#version 450
#extension GL_GOOGLE_include_directive : require
// Running sums along the middle of [outer, size, inner], with a lane for each line.
#include "kernel.glsl"

INPUT(source, 0)

PARAMETERS {
  int lines;
  int size;
  int inner;
};

void work(int group, int lane) {
  const int line = group * LANES + lane;
  if (line >= lines) return;
  int64_t whole = 0l;
  precise float sum = 0.0;
  precise float lost = 0.0;  // what rounding has dropped so far
  for (int index = 0; index < size; ++index) {
    const int at = (line / inner * size + index) * inner + line % inner;
    if (source_dtype < FLOAT16) {
      store_integer(at, whole += source_integer(at));
      continue;
    }
    precise const float term = source_float(at) + lost;
    precise const float next = sum + term;
    lost = is_finite(next) ? term - (next - sum) : 0.0;
    store_float(at, sum = next);
  }
}
