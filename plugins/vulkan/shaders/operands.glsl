// Reads and writes elements of any dtype. Inputs have the slots 0 to 5 and the output has 6. A slot is both a binding
// and the id of the constant that holds its dtype, so a pipeline keeps only the code for its own.

// FerruleDType, with two more.
const uint ABSENT = 0, BOOL = 1, UINT8 = 2, INT8 = 3, INT16 = 4, INT32 = 5, INT64 = 6, FLOAT16 = 7, BFLOAT16 = 8;
const uint FLOAT32 = 9, NIBBLES = 100;

#define INFINITY uintBitsToFloat(0x7F800000u)

bool is_nan(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) > 0x7F800000u; }
bool is_finite(float x) { return (floatBitsToUint(x) & 0x7F800000u) != 0x7F800000u; }
float not_a_number() { return uintBitsToFloat(0x7FC00000u); }

int bytes_of(uint dtype) {
  return dtype <= INT8 ? 1 : dtype == INT64 ? 8 : dtype == INT32 || dtype == FLOAT32 ? 4 : 2;
}

// packHalf2x16 may round either way, so these two round to even by hand.
uint float16_bits(float x) {
  const uint sign = (floatBitsToUint(x) >> 16) & 0x8000u;
  const uint size = floatBitsToUint(x) & 0x7FFFFFFFu;
  if (size >= 0x47800000u) return sign | (is_nan(x) ? 0x7E00u : 0x7C00u);
  if (size < 0x38800000u) return sign | uint(roundEven(abs(x) * 16777216.0));
  return sign | ((size - 0x38000000u + 0xFFFu + ((size >> 13) & 1u)) >> 13);
}

uint bfloat16_bits(float x) {
  const uint bits = floatBitsToUint(x);
  return is_nan(x) ? 0x7FC0u : (bits + 0x7FFFu + ((bits >> 16) & 1u)) >> 16;
}

uvec2 bits_of_float(uint dtype, float x) {
  if (dtype == BOOL) return uvec2(x != 0.0 ? 1u : 0u, 0u);
  return uvec2(dtype == FLOAT16 ? float16_bits(x) : dtype == BFLOAT16 ? bfloat16_bits(x) : floatBitsToUint(x), 0u);
}

int small_integer_of(uint dtype, uint bits) {
  return dtype == INT8 ? bitfieldExtract(int(bits), 0, 8) : dtype == INT16 ? bitfieldExtract(int(bits), 0, 16) : int(bits);
}

float float_of(uint dtype, uvec2 bits) {
  if (dtype == FLOAT32) return uintBitsToFloat(bits.x);
  if (dtype == FLOAT16) return unpackHalf2x16(bits.x).x;
  if (dtype == BFLOAT16) return uintBitsToFloat(bits.x << 16);
  return dtype == INT64 ? float(int64_t(packUint2x32(bits))) : float(small_integer_of(dtype, bits.x));
}

// Mesa 22 takes int64_t(x) < 0 for false whatever x is, so the upper half is written out.
int64_t widened(int x) { return int64_t(packUint2x32(uvec2(x, x >> 31))); }

// A float that no int64 can hold gives the lowest, as on the CPU.
int64_t integer_of(uint dtype, uvec2 bits) {
  if (dtype < FLOAT16) return dtype == INT64 ? int64_t(packUint2x32(bits)) : widened(small_integer_of(dtype, bits.x));
  const float x = float_of(dtype, bits);
  return abs(x) < 9223372036854775808.0 ? int64_t(x) : int64_t(1ul << 63);
}

float rounded_to(uint dtype, float x) { return dtype == FLOAT16 || dtype == BFLOAT16 ? float_of(dtype, bits_of_float(dtype, x)) : x; }

#define VIEWS(name, slot, access)                                                  \
  layout(constant_id = slot) const uint name##_dtype = ABSENT;                     \
  layout(std430, binding = slot) access buffer name##1 { uint8_t name##_bytes[]; };   \
  layout(std430, binding = slot) access buffer name##2 { uint16_t name##_halves[]; }; \
  layout(std430, binding = slot) access buffer name##4 { uint name##_words[]; };      \
  layout(std430, binding = slot) access buffer name##8 { uvec2 name##_pairs[]; };

// Declares NAME_dtype, and NAME_bits, NAME_float and NAME_integer of an element's place. An absent input is all zeros.
#define INPUT(name, slot)                                                        \
  VIEWS(name, slot, readonly)                                                    \
  uvec2 name##_bits(int at) {                                                    \
    if (name##_dtype == ABSENT) return uvec2(0u);                                \
    if (bytes_of(name##_dtype) == 1) return uvec2(uint(name##_bytes[at]), 0u);   \
    if (bytes_of(name##_dtype) == 2) return uvec2(uint(name##_halves[at]), 0u);  \
    if (bytes_of(name##_dtype) == 4) return uvec2(name##_words[at], 0u);         \
    return name##_pairs[at];                                                     \
  }                                                                              \
  float name##_float(int at) { return float_of(name##_dtype, name##_bits(at)); } \
  int64_t name##_integer(int at) { return integer_of(name##_dtype, name##_bits(at)); }

VIEWS(result, 6, writeonly)

void store_bits(int at, uvec2 bits) {
  if (bytes_of(result_dtype) == 1) result_bytes[at] = uint8_t(bits.x);
  if (bytes_of(result_dtype) == 2) result_halves[at] = uint16_t(bits.x);
  if (bytes_of(result_dtype) == 4) result_words[at] = bits.x;
  if (bytes_of(result_dtype) == 8) result_pairs[at] = bits;
}

void store_float(int at, float x) { store_bits(at, bits_of_float(result_dtype, x)); }
void store_integer(int at, int64_t x) {
  store_bits(at, unpackUint2x32(uint64_t(result_dtype == BOOL ? int64_t(x != 0l) : x)));
}
