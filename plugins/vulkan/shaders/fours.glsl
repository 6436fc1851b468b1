// Reads four neighbouring elements in one access, at a place that is a multiple of 4. Reading and decoding are apart, so
// that a kernel can work on something else until the bits arrive.

// The four signed fields of this width that start at the lowest bit.
vec4 fields_of(uint bits, int width) { return vec4((ivec4(bits) << (32 - width * ivec4(1, 2, 3, 4))) >> (32 - width)); }

// For floats, int8 and nibbles.
vec4 floats_of(uint dtype, uvec4 bits) {
  if (dtype == FLOAT32) return uintBitsToFloat(bits);
  if (dtype == FLOAT16) return vec4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y));
  if (dtype == BFLOAT16) return uintBitsToFloat((bits.xxyy << uvec4(16, 0, 16, 0)) & 0xFFFF0000u);
  return fields_of(bits.x, dtype == NIBBLES ? 4 : 8);
}

// Declares NAME_four for an input.
#define FOURS(name, slot)                                                          \
  layout(std430, binding = slot) readonly buffer name##16 { uvec4 name##_quads[]; }; \
  uvec4 name##_four(int at) {                                                      \
    if (name##_dtype == FLOAT32) return name##_quads[at >> 2];                     \
    if (name##_dtype == NIBBLES) return uvec4(uint(name##_halves[at >> 2]));       \
    if (name##_dtype == INT8) return uvec4(name##_words[at >> 2]);                 \
    return name##_pairs[at >> 2].xyxy;                                             \
  }
