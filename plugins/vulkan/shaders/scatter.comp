#version 450
#extension GL_GOOGLE_include_directive : require
// Writes slices along one dim. A lane takes a line along that dim, and the indices in turn, so of two equal ones the later
// wins.
#include "kernel.glsl"
#include "strided.glsl"

INPUT(source, 0)
INPUT(indices, 1)

PARAMETERS {
  Walk walk;  // over the starts of the lines
  int picks;
  int size;
  int result_stride;
  int source_stride;
};

void work(int group, int lane) {
  const int line = group * LANES + lane;
  if (line >= walk.count) return;
  LOCATE(walk, line, places, place)
  for (int pick = 0; pick < picks; ++pick) {
    const int64_t index = indices_integer(pick);
    if (is_in_range(index, size)) store_bits(place + int(index) * result_stride, source_bits(places.x + pick * source_stride));
  }
}
