#version 450
#extension GL_GOOGLE_include_directive : require
// Copies between two strided views, or fills one if there is no source.
#include "kernel.glsl"
#include "strided.glsl"

INPUT(source, 0)

PARAMETERS {
  Walk walk;
  uvec2 filler;
};

void work(int group, int lane) {
  const int element = group * LANES + lane;
  if (element >= walk.count) return;
  LOCATE(walk, element, places, place)
  store_bits(place, source_dtype == ABSENT ? filler : source_bits(places.x));
}
