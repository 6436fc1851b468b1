#version 450
#extension GL_GOOGLE_include_directive : require
// A chain of up to four element-wise functions, in float32.
#include "kernel.glsl"
#include "functions.glsl"
#include "strided.glsl"

INPUT(first, 0)
INPUT(second, 1)
INPUT(third, 2)
INPUT(fourth, 3)

// Each link has a byte for its function, for the input that is its other operand (4 for the running value itself), for
// whether that is on the left, and for the dtype that it rounds to.
layout(constant_id = 8) const uint LINK_0 = 0;
layout(constant_id = 9) const uint LINK_1 = 0;
layout(constant_id = 10) const uint LINK_2 = 0;
layout(constant_id = 11) const uint LINK_3 = 0;

PARAMETERS {
  Walk walk;
  vec4 lows;
  vec4 highs;
};

float follow(uint link, float running, vec4 inputs, vec2 bounds) {
  const uint function = link & 0xFFu;
  const uint operand = (link >> 8) & 0xFFu;
  const float other = operand == 4u ? running : inputs[operand & 3u];
  const bool is_swapped = ((link >> 16) & 1u) != 0u;
  // Each link rounds as its own node would, so nothing may be contracted across two.
  precise const float result = function == WHERE ? (inputs.z != 0.0 ? running : other)
                               : apply(function, is_swapped ? other : running, is_swapped ? running : other, bounds);
  return rounded_to(link >> 24, result);
}

void work(int group, int lane) {
  const int element = group * LANES + lane;
  if (element >= walk.count) return;
  LOCATE(walk, element, places, place)
  const vec4 inputs = vec4(first_float(places.x), second_float(places.y), third_float(places.z), fourth_float(places.w));
  // A loop gives the driver one copy of the functions to work through, and a count that it knows.
  const uvec4 links = uvec4(LINK_0, LINK_1, LINK_2, LINK_3);
  const int link_count = LINK_1 == 0 ? 1 : LINK_2 == 0 ? 2 : LINK_3 == 0 ? 3 : 4;
  float running = inputs.x;
  [[unroll]] for (int link = 0; link < link_count; ++link) running = follow(links[link], running, inputs, vec2(lows[link], highs[link]));
  store_float(place, running);
}
