#version 450
#extension GL_GOOGLE_include_directive : require
// Turns each number of a head's first half together with its partner in the second half.
#include "kernel.glsl"
#include "strided.glsl"

INPUT(heads, 0)
INPUT(cosines, 1)
INPUT(sines, 2)

// It walks the first halves.
PARAMETERS {
  Walk walk;
  ivec4 to_partner;  // in the three inputs, and in the result
};

void work(int group, int lane) {
  const int element = group * LANES + lane;
  if (element >= walk.count) return;
  LOCATE(walk, element, places, place)
  const ivec4 partners = places + to_partner;
  const float x = heads_float(places.x);
  const float y = heads_float(partners.x);
  store_float(place, x * cosines_float(places.y) - y * sines_float(places.z));
  store_float(place + to_partner.w, y * cosines_float(partners.y) + x * sines_float(partners.z));
}
