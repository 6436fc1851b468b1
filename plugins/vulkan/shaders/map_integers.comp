#version 450
#extension GL_GOOGLE_include_directive : require
// One element-wise function on integers or bools, in int64. The result wraps to its own width.
#include "kernel.glsl"
#include "functions.glsl"
#include "strided.glsl"

INPUT(first, 0)
INPUT(second, 1)
INPUT(condition, 2)

layout(constant_id = 8) const uint FUNCTION = SAME;

PARAMETERS {
  Walk walk;
  int64_t low;
  int64_t high;
};

int64_t truncated_quotient(int64_t x, int64_t y) {
  if (y == 0l) fail(DIVIDED_BY_ZERO, 0l, 0);
  // The lowest number over -1 would overflow.
  return y == -1l ? -x : x / (y == 0l || y == -1l ? 1l : y);
}

int64_t compute(int64_t x, int64_t y, bool is_chosen) {
  switch (FUNCTION) {
    case CLAMP: return x < low ? low : x > high ? high : x;
    case ABS: return x < 0l ? -x : x;
    case NEG: return -x;
    case ADD: return x + y;
    case SUB: return x - y;
    case MUL: return x * y;
    case DIV: return truncated_quotient(x, y);
    case FMOD: return x - truncated_quotient(x, y) * y;
    case MAXIMUM: return x > y ? x : y;
    case MINIMUM: return x < y ? x : y;
    case EQ: return int64_t(x == y);
    case GE: return int64_t(x >= y);
    case GT: return int64_t(x > y);
    case WHERE: return is_chosen ? x : y;
    case AND: return x & y;
    case OR: return x | y;
    case NOT: return int64_t(x == 0l);
  }
  return x;
}

void work(int group, int lane) {
  const int element = group * LANES + lane;
  if (element >= walk.count) return;
  LOCATE(walk, element, places, place)
  store_integer(place, compute(first_integer(places.x), second_integer(places.y), condition_bits(places.z).x != 0u));
}
