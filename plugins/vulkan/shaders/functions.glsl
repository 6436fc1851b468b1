// Float functions. Vulkan promises too little of its own: a sine may be off by 2^-11, and 6 / 3 need not be 2.

// The order is that of `Function` in functions.hpp.
const uint SAME = 0, CLAMP = 1, LEAKY_RELU = 2, HARD_SWISH = 3, HARD_SIGMOID = 4, SIGMOID = 5, SILU = 6, TANH = 7;
const uint GELU = 8, GELU_TANH = 9, ABS = 10, NEG = 11, CEIL = 12, FLOOR = 13, ROUND = 14, TRUNC = 15, SIN = 16;
const uint COS = 17, ERF = 18, EXP = 19, EXPM1 = 20, LOG = 21, LOG1P = 22, SQRT = 23, RSQRT = 24, RECIPROCAL = 25;
const uint ADD = 26, SUB = 27, MUL = 28, DIV = 29, MAXIMUM = 30, MINIMUM = 31, POW = 32, EQ = 33, GE = 34, GT = 35;
const uint WHERE = 36, AND = 37, OR = 38, NOT = 39, FMOD = 40;

float maximum(float x, float y) { return x > y || is_nan(x) ? x : y; }
float minimum(float x, float y) { return x < y || is_nan(x) ? x : y; }
float clamped(float x, float low, float high) { return x < low ? low : x > high ? high : x; }
float with_sign_of(float size, float x) { return uintBitsToFloat(floatBitsToUint(size) ^ (floatBitsToUint(x) & 0x80000000u)); }
int exponent_field(float x) { return int(bitfieldExtract(floatBitsToUint(x), 23, 8)); }
int significand(float x) { return int((floatBitsToUint(x) & 0x7FFFFFu) | 0x800000u); }

// Correctly rounded if the operands and the result are normal: the hardware's guess is mended by its exact remainder.
float quotient(float x, float y) {
  const int divisor = significand(y);
  const int shift = significand(x) < divisor ? 1 : 0;
  const int dividend = significand(x) << shift;
  const int exponent = exponent_field(x) - exponent_field(y) - shift + 127;
  if (exponent_field(x) % 255 == 0 || exponent_field(y) % 255 == 0 || exponent < 1 || exponent > 254) return x / y;
  int digits = int(float(dividend) / float(divisor) * 8388608.0);
  digits += int(roundEven(float((dividend << 23) - digits * divisor) / float(divisor)));
  const int twice_the_rest = 2 * ((dividend << 23) - digits * divisor);
  digits += twice_the_rest > divisor ? 1 : twice_the_rest < -divisor ? -1 : 0;
  return with_sign_of(with_sign_of(intBitsToFloat(((exponent - 1) << 23) + digits), x), y);
}

float power_of_two(int exponent) { return intBitsToFloat((exponent + 127) << 23); }

// e^x - 1 by its series, for |x| < 0.35.
float small_expm1(float x) {
  return x + x * x * (0.5 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720 + x * (1.0 / 5040))))));
}

float exponential(float x) {
  const float near = clamped(x, -105.0, 89.0);
  const float twos = roundEven(near * 1.44269504);
  // ln 2 in two parts, of which the first gives an exact product.
  precise const float rest = (near - twos * 0.693359375) + twos * 2.12194440e-4;
  const int half_way = int(twos) / 2;
  precise const float result = (1.0 + small_expm1(rest)) * power_of_two(half_way) * power_of_two(int(twos) - half_way);
  return is_nan(x) ? x : result;
}

float expm1(float x) { return abs(x) < 0.35 ? small_expm1(x) : exponential(x) - 1.0; }

// ln((1 + s) / (1 - s)) by its series, for |s| < 0.18.
float small_log(float s) {
  const float square = s * s;
  return 2.0 * s * (1.0 + square * (1.0 / 3 + square * (0.2 + square * (1.0 / 7 + square * (1.0 / 9)))));
}

float logarithm(float x) {
  const uint bits = floatBitsToUint(x);
  if ((bits << 1) == 0u) return -INFINITY;
  if (bits >= 0x7F800000u) return bits == 0x7F800000u ? x : not_a_number();
  // A subnormal number is its bits times 2^-149.
  const bool is_tiny = bits < 0x800000u;
  const int normal = floatBitsToInt(is_tiny ? float(bits) : x);
  const int twos = (normal - floatBitsToInt(0.70710678)) >> 23;
  const float near_one = intBitsToFloat(normal - (twos << 23));
  return float(twos - (is_tiny ? 149 : 0)) * 0.69314718 + small_log((near_one - 1.0) / (near_one + 1.0));
}

float log1p(float x) { return abs(x) < 0.25 ? small_log(x / (2.0 + x)) : logarithm(1.0 + x); }

float sigmoid(float x) {
  const float small = exponential(-abs(x));
  return (x < 0.0 ? small : 1.0) / (1.0 + small);
}

float hyperbolic_tangent(float x) {
  const float below = expm1(-2.0 * abs(x));
  return with_sign_of(abs(below / (2.0 + below)), x);
}

// 1 - erf(x) for x >= 0, to 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
float erf_tail(float x) {
  const float t = 1.0 / (1.0 + 0.3275911 * minimum(x, 12.0));
  return t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) * exponential(-x * x);
}

float erf(float x) {
  const float square = x * x;
  if (square < 0.25) return 1.12837917 * x * (1.0 - square * (1.0 / 3 - square * (0.1 - square * (1.0 / 42 - square * (1.0 / 216 - square * (1.0 / 1320))))));
  return with_sign_of(1.0 - erf_tail(abs(x)), x);
}

// The sine of x plus so many quarter turns. The turns in x are worked out in integers, so a large x loses nothing.
float sine(float x, int quarters) {
  if (!is_finite(x)) return not_a_number();
  float rest = x;
  if (abs(x) > 0.78) {
    // 2 / pi in binary, behind a word of zeros. The window starts at the bit that counts two quarters.
    const uint digits[7] = {0u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u, 0xF534DDC0u, 0xDB629599u, 0x3C439041u};
    const int first = exponent_field(x) - 120;
    const int word = first / 32;
    const uint64_t window = (packUint2x32(uvec2(digits[word + 1], digits[word])) << (first % 32)) |
                            ((uint64_t(digits[word + 2]) << (first % 32)) >> 32);
    const uint64_t turns = window * uint64_t(significand(x)) * (x < 0.0 ? -1ul : 1ul);
    quarters += int((turns + (1ul << 61)) >> 62);
    rest = float(int64_t(turns << 2)) * (1.57079633 / 18446744073709551616.0);
  }
  const float square = rest * rest;
  const float size = (quarters & 1) == 0
      ? rest + rest * square * (-1.0 / 6 + square * (1.0 / 120 + square * (-1.0 / 5040 + square * (1.0 / 362880))))
      : 1.0 + square * (-0.5 + square * (1.0 / 24 + square * (-1.0 / 720 + square * (1.0 / 40320))));
  return (quarters & 2) == 0 ? size : -size;
}

float power(float x, float y) {
  const bool is_whole = y == trunc(y);
  const bool is_odd = is_whole && abs(y) < 16777216.0 && (int(y) & 1) != 0;
  if (y == 0.0 || x == 1.0 || (x == -1.0 && abs(y) == INFINITY)) return 1.0;
  if (x < 0.0 && !is_whole && x != -INFINITY) return not_a_number();
  float size = 1.0;
  if (is_whole && abs(y) < 64.0) {
    // Whole powers of small numbers must be exact.
    float factor = y < 0.0 ? quotient(1.0, abs(x)) : abs(x);
    [[unroll]] for (int bit = 0; bit < 6; ++bit) {
      if (((int(abs(y)) >> bit) & 1) != 0) size *= factor;
      factor *= factor;
    }
  } else {
    size = exponential(y * logarithm(abs(x)));
  }
  return is_odd ? with_sign_of(size, x) : size;
}

// `bounds` has a clamp's two, or a leaky ReLU's slope first. No activation takes a second operand.
float activate(uint function, float x, vec2 bounds) {
  switch (function) {
    case CLAMP: return clamped(x, bounds.x, bounds.y);
    case LEAKY_RELU: return x > 0.0 ? x : x * bounds.x;
    case HARD_SWISH: return x * (clamped(x + 3.0, 0.0, 6.0) * (1.0 / 6));
    case HARD_SIGMOID: return clamped(x + 3.0, 0.0, 6.0) * (1.0 / 6);
    case SIGMOID: return sigmoid(x);
    case SILU: return x * sigmoid(x);
    case TANH: return hyperbolic_tangent(x);
    case GELU: {
      const float tail = 0.5 * erf_tail(abs(x) * 0.70710678);
      return x * (x < 0.0 ? tail : 1.0 - tail);
    }
    case GELU_TANH: return x * sigmoid(1.59576912 * (x + 0.044715 * x * x * x));
  }
  return x;
}

float apply(uint function, float x, float y, vec2 bounds) {
  switch (function) {
    case ABS: return abs(x);
    case NEG: return -x;
    case CEIL: return ceil(x);
    case FLOOR: return floor(x);
    case ROUND: return roundEven(x);
    case TRUNC: return trunc(x);
    case SIN: return sine(x, 0);
    case COS: return sine(x, 1);
    case ERF: return erf(x);
    case EXP: return exponential(x);
    case EXPM1: return expm1(x);
    case LOG: return logarithm(x);
    case LOG1P: return log1p(x);
    case SQRT: return x < 0.0 ? not_a_number() : x == 0.0 || x == INFINITY ? x : sqrt(x);
    case RSQRT: return x < 0.0 ? not_a_number() : x == 0.0 || x == INFINITY ? 1.0 / x : inversesqrt(x);
    case RECIPROCAL: return quotient(1.0, x);
    case ADD: return x + y;
    case SUB: return x - y;
    case MUL: return x * y;
    case DIV: return quotient(x, y);
    case MAXIMUM: return maximum(x, y);
    case MINIMUM: return minimum(x, y);
    case POW: return power(x, y);
    case EQ: return float(x == y);
    case GE: return float(x >= y);
    case GT: return float(x > y);
  }
  return activate(function, x, bounds);
}
