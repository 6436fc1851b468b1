// Each Arithmetic's multiply-add, and the unpacking of weights for it, compiled once for each instruction set.
//
// Highway 1.0.3 lacks the dot products. They are assembly rather than intrinsics, which GCC would refuse to inline into
// code that is also to run on CPUs without them.
#if defined(FERRULE_SIMD_ARITHMETIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_ARITHMETIC_INL_H
#undef FERRULE_SIMD_ARITHMETIC_INL_H
#else
#define FERRULE_SIMD_ARITHMETIC_INL_H
#endif

#include <utility>

#include "kernels/simd/compressed/weights.hpp"
#include "kernels/simd/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {

inline constexpr int64_t kVectorSize = sizeof(int32_t) * kLanes;
/// The sums that fit the registers beside their operands.
inline constexpr int64_t kMostSums = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 24 : 12;
/// A tile is this many blocks wide, unless its arithmetic says otherwise.
inline constexpr int64_t kWidestTile = kMostSums / 6;
/// Where a multiply-add is two instructions, AVX2's cores are short of slots to issue them in. A low, wide tile that
/// reads half its weights straight from memory needs the fewest others.
inline constexpr int64_t kWidthForTwoInstructions = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 ? 4 : 2;

/// Calls `body(std::integral_constant)` for each number below Count.
template <int Count, class Body>
HWY_INLINE void for_each_constant(const Body& body) {
  [&]<int... Number>(std::integer_sequence<int, Number...>)
      FERRULE_INLINE { (body(std::integral_constant<int, Number>()), ...); }(std::make_integer_sequence<int, Count>());
}

/// The signed number in some bits of each lane.
template <int Offset, int Bits, class Lanes>
HWY_INLINE Lanes field_of(Lanes lanes) {
  constexpr int kWidth = 8 * sizeof(hn::TFromV<Lanes>);
  if constexpr (Offset + Bits < kWidth) lanes = hn::ShiftLeft<kWidth - Offset - Bits>(lanes);
  return hn::ShiftRight<kWidth - Bits>(lanes);
}

HWY_INLINE Words pair_of(Words low, Words high) {
  return hn::Or(hn::And(low, splat_word(0xFFFF)), hn::ShiftLeft<16>(high));
}

#if HWY_TARGET != HWY_SCALAR
HWY_INLINE auto halves_of(Words words) { return hn::BitCast(hn::ScalableTag<int16_t>(), words); }
HWY_INLINE auto bytes_of(Words words) { return hn::BitCast(hn::ScalableTag<int8_t>(), words); }
#endif

/// The lower or the upper four bits of each byte.
template <int Half>
HWY_INLINE Words nibbles_of(Words words) {
  return hn::And(Half == 0 ? words : hn::ShiftRight<4>(words), splat_word(0x0F0F0F0F));
}

HWY_INLINE Words broadcast_word(const std::byte* from) {
  float word = 0;  // As a float, the broadcast is only a load on every CPU.
  std::memcpy(&word, from, sizeof(word));
  return bits_of(splat(word));
}

/// A running sum, in the arithmetic's type. NEON's pairs need a second one.
struct Sum {
  Words main;
  Words spare;
};

/// What the arithmetics have in common. Each adds:
///   add(sum, left, right)   one step
///   spread(zero_points)     readies one int32 for each column for `unpack`
///   unpack<Stored, Step, HasZeroPoints>(words, spread)   the right side of one of the words' steps
/// Quads multiply the left side with its zero point in it, so they also have:
///   tally(sum, right)       adds up the weights
///   excess(zeros_for(zero_point), tally)   what that zero point adds to a sum, negated
template <Arithmetic Kind, int64_t Width = kWidestTile>
struct Form {
  static constexpr Arithmetic kKind = Kind;
  static constexpr int64_t kWidth = Width;
  static constexpr bool kIsQuads = is_quads(Kind);
  static constexpr bool kIsInteger = Kind == Arithmetic::kPairs || kIsQuads;
  /// Whether weights may be read as they were packed, block by block. Others lie step by step once they are unpacked.
  static constexpr bool kKeepsBlocks = Kind == Arithmetic::kQuads || Kind == Arithmetic::kBFloat16Pairs;

  static HWY_INLINE Sum start(Words first) { return {first, hn::Zero(kWordTag)}; }
  static HWY_INLINE Words plus(Words left, Words right) { return left + right; }
  static HWY_INLINE Words total(const Sum& sum) { return sum.main; }
  static HWY_INLINE Words spread(Words zero_points) { return zero_points; }
};

struct Floats : Form<Arithmetic::kFloats> {
  static HWY_INLINE void add(Sum& sum, Words left, Words right) {
    Vector total = floats_in(sum.main);
    accumulate(total, floats_in(left), floats_in(right));
    sum.main = bits_of(total);
  }

  template <Storage Stored, int Step, bool HasZeroPoints>
  static HWY_INLINE Words unpack(const std::byte* words, Words zero_points) {
    if constexpr (Stored == Storage::kFloat16) {
      return bits_of(load_whole(reinterpret_cast<const Float16*>(words) + Step * kLanes));
    } else if constexpr (Stored == Storage::kBFloat16) {
      return Step == 0 ? hn::ShiftLeft<16>(load_words(words)) : hn::And(load_words(words), splat_word(~0xFFFF));
    } else {
      constexpr int kBits = width_of(Stored);
      const Words numbers = field_of<Step * kBits, kBits>(load_words(words));
      return bits_of(hn::ConvertTo(kTag, HasZeroPoints ? numbers - zero_points : numbers));
    }
  }
};

#undef FERRULE_MULTIPLY_ADD
// NOLINTBEGIN(bugprone-macro-parentheses): it is given an operand of the assembly
#define FERRULE_MULTIPLY_ADD(multiply, add, right)                                                                 \
  auto total = sum.main.raw;                                                                                       \
  decltype(total) product;                                                                                         \
  asm volatile(multiply " %3, %2, %1\n\t" add " %1, %0, %0" : "+v"(total), "=&v"(product) : "v"(left.raw), right); \
  sum.main = Words { total }
// NOLINTEND(bugprone-macro-parentheses)

struct Pairs : Form<Arithmetic::kPairs, kWidthForTwoInstructions> {
  static HWY_INLINE Words spread(Words zero_points) { return pair_of(zero_points, zero_points); }

#if HWY_TARGET == HWY_SCALAR  // whose vectors cannot hold a pair
  static HWY_INLINE void add(Sum& sum, Words left, Words right) {
    sum.main =
        sum.main + field_of<0, 16>(left) * field_of<0, 16>(right) + field_of<16, 16>(left) * field_of<16, 16>(right);
  }

  template <Storage Stored, int Step, bool HasZeroPoints>
  static HWY_INLINE Words unpack(const std::byte* words, Words zero_points) {
    constexpr int kBits = width_of(Stored);
    const Words zero = HasZeroPoints ? field_of<0, 16>(zero_points) : splat_word(0);
    return pair_of(field_of<Step * kBits, kBits>(load_words(words)) - zero,
                   field_of<16 + Step * kBits, kBits>(load_words(words)) - zero);
  }
#else
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // GCC would do all of a step's multiplications first, and run out of registers.
  static HWY_INLINE void add(Sum& sum, Words left, Words right) {
    FERRULE_MULTIPLY_ADD("vpmaddwd", "vpaddd", "v"(right.raw));
  }
  static HWY_INLINE void add(Sum& sum, Words left, const std::byte* right) {
    FERRULE_MULTIPLY_ADD("vpmaddwd", "vpaddd", "m"(*reinterpret_cast<const decltype(left.raw)*>(right)));
  }
#else
  static HWY_INLINE void add(Sum& sum, Words left, Words right) {
    sum.main = hn::ReorderWidenMulAccumulate(kWordTag, halves_of(left), halves_of(right), sum.main, sum.spare);
  }
#endif

#if HWY_TARGET == HWY_NEON  // whose two sums hold the lanes of the lower and the upper half
  static HWY_INLINE Sum start(Words first) {
    const Words zero = hn::Zero(kWordTag);
    return {hn::InterleaveLower(kWordTag, first, zero), hn::InterleaveUpper(kWordTag, first, zero)};
  }
#endif
  static HWY_INLINE Words total(const Sum& sum) { return hn::RearrangeToOddPlusEven(sum.main, sum.spare); }

  template <Storage Stored, int Step, bool HasZeroPoints>
  static HWY_INLINE Words unpack(const std::byte* words, Words zero_points) {
    constexpr int kBits = width_of(Stored);
    const auto numbers = field_of<Step * kBits, kBits>(halves_of(load_words(words)));
    return hn::BitCast(kWordTag, HasZeroPoints ? numbers - halves_of(zero_points) : numbers);
  }
#endif
};

/// An emulation takes the widest tiles, so that those are tested on CPUs with fewer registers too.
template <bool IsEmulated>
inline constexpr int64_t kWidthOfDots = IsEmulated ? 4 : kWidestTile;

#undef FERRULE_HAS_BYTE_DOTS
#define FERRULE_HAS_BYTE_DOTS (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON)

/// Takes 8-bit weights only without zero points, and 4-bit ones only with zero points of four bits.
template <bool IsEmulated>
struct Quads : Form<Arithmetic::kQuads, kWidthOfDots<IsEmulated>> {
  static HWY_NOINLINE Words emulate(Words sum, Words left, Words right) {
    for_each_constant<4>([&](auto byte) FERRULE_INLINE {
      Words factor = field_of<8 * byte, 8>(left);
      if (kQuadDType == DType::kUInt8) factor = hn::And(factor, splat_word(0xFF));
      sum = sum + factor * field_of<8 * byte, 8>(right);
    });
    return sum;
  }

  static HWY_INLINE void add(Sum& sum, Words left, Words right) {
    if constexpr (IsEmulated) {
      sum.main = emulate(sum.main, left, right);
    } else {
#if FERRULE_HAS_BYTE_DOTS
      auto total = sum.main.raw;
#if HWY_TARGET == HWY_AVX3
      asm volatile("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(left.raw), "v"(right.raw));
#elif HWY_TARGET == HWY_AVX2
      asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(left.raw), "x"(right.raw));
#elif defined(__ARM_FEATURE_DOTPROD)
      asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(total) : "w"(left.raw), "w"(right.raw));
#else
      asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(total) : "w"(left.raw), "w"(right.raw));
#endif
      sum.main = Words{total};
#endif
    }
  }

  static HWY_INLINE void tally(Sum& sum, Words right) { add(sum, splat_word(0x01010101), right); }
  static HWY_INLINE Words excess(Words zeros, Words tally) { return hn::Neg(zeros) * tally; }
  static HWY_INLINE Words zeros_for(int32_t zero_point) { return splat_word(zero_point); }

  // Bytes are subtracted in whole words: each is first raised by 128, so that none borrows from its neighbour.
  static HWY_INLINE Words spread(Words zero_points) {
    const Words lifts = splat_word(128 - 8) - zero_points;
    const Words pairs = hn::Or(lifts, hn::ShiftLeft<8>(lifts));
    return pair_of(pairs, pairs);
  }

  template <Storage Stored, int Step, bool HasZeroPoints>
  static HWY_INLINE Words unpack(const std::byte* words, Words lifts) {
    if constexpr (Stored == Storage::kInt8) {
      return load_words(words);
    } else {
      const Words nibbles = nibbles_of<Step>(load_words(words));
      const Words lifted = hn::Xor(nibbles, splat_word(0x08080808)) + (HasZeroPoints ? lifts : splat_word(0x78787878));
      return hn::Xor(lifted, splat_word(~0x7F7F7F7F));
    }
  }
};

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
/// A sum is two int16 in each lane. Each takes half of a run's 32 products of up to 255 * 8.
struct ShortQuads : Form<Arithmetic::kShortQuads, kWidthForTwoInstructions> {
  static HWY_INLINE void add(Sum& sum, Words left, Words right) {
    FERRULE_MULTIPLY_ADD("vpmaddubsw", "vpaddw", "v"(right.raw));
  }
  static HWY_INLINE void add(Sum& sum, Words left, const std::byte* right) {
    FERRULE_MULTIPLY_ADD("vpmaddubsw", "vpaddw", "m"(*reinterpret_cast<const decltype(left.raw)*>(right)));
  }

  static HWY_INLINE Words plus(Words left, Words right) {
    return hn::BitCast(kWordTag, halves_of(left) + halves_of(right));
  }
  static HWY_INLINE Words total(const Sum& sum) {
    auto halves = sum.main.raw;
    asm("vpmaddwd %1, %0, %0" : "+v"(halves) : "v"(splat_word(0x00010001).raw));
    return Words{halves};
  }

  static HWY_INLINE void tally(Sum& sum, Words right) {
    sum.main = hn::BitCast(kWordTag, bytes_of(sum.main) - bytes_of(right));
  }
  static HWY_INLINE Words zeros_for(int32_t zero_point) {
    return splat_word(static_cast<int32_t>(static_cast<uint32_t>(zero_point) * 0x01010101U));
  }
  static HWY_INLINE Words excess(Words zeros, Words tally) {
    auto product = zeros.raw;
    asm("vpmaddubsw %1, %0, %0" : "+v"(product) : "v"(tally.raw));
    return Words{product};
  }

  template <Storage Stored, int Step, bool HasZeroPoints>
  static HWY_INLINE Words unpack(const std::byte* words, Words /*zero_points*/) {
    alignas(16) static constexpr std::array<int8_t, 16> kSigned{0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
    const auto table = hn::LoadDup128(hn::ScalableTag<int8_t>(), kSigned.data());
    return hn::BitCast(kWordTag, hn::TableLookupBytes(table, bytes_of(nibbles_of<Step>(load_words(words)))));
  }
};
#else
using ShortQuads = Quads<true>;
#endif

template <bool IsEmulated>
struct BFloat16Pairs : Form<Arithmetic::kBFloat16Pairs, kWidthOfDots<IsEmulated>> {
  static HWY_NOINLINE Words emulate(Words sum, Words left, Words right) {
    const Words upper = splat_word(~0xFFFF);
    const Vector half = hn::MulAdd(floats_in(hn::And(left, upper)), floats_in(hn::And(right, upper)), floats_in(sum));
    return bits_of(hn::MulAdd(floats_in(hn::ShiftLeft<16>(left)), floats_in(hn::ShiftLeft<16>(right)), half));
  }

  static HWY_INLINE void add(Sum& sum, Words left, Words right) {
    if constexpr (IsEmulated) {
      sum.main = emulate(sum.main, left, right);
    } else {
#if HWY_TARGET == HWY_AVX3
      auto total = sum.main.raw;
      asm volatile("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(left.raw), "v"(right.raw));
      sum.main = Words{total};
#endif
    }
  }

  template <Storage Stored, int Step, bool HasZeroPoints>
  static HWY_INLINE Words unpack(const std::byte* words, Words /*zero_points*/) {
    return load_words(words);
  }
};

/// Calls `body(form)` with the layout's arithmetic.
template <class Body>
HWY_INLINE void with_form(const WeightLayout& layout, const Body& body) {
  // NOLINTBEGIN(bugprone-branch-clone): an instruction set without dot products has only their emulation
  switch (layout.arithmetic) {
    case Arithmetic::kFloats: return body(Floats());
    case Arithmetic::kPairs: return body(Pairs());
    case Arithmetic::kShortQuads: return body(ShortQuads());
    case Arithmetic::kQuads: return layout.is_emulated ? body(Quads<true>()) : body(Quads<!FERRULE_HAS_BYTE_DOTS>());
    case Arithmetic::kBFloat16Pairs:
      return layout.is_emulated ? body(BFloat16Pairs<true>()) : body(BFloat16Pairs<HWY_TARGET != HWY_AVX3>());
  }
  // NOLINTEND(bugprone-branch-clone)
}

template <Storage Stored, bool HasZeroPoints>
struct Packing {
  template <class Form>
  static constexpr int kSteps = 32 / width_of(Stored) / numbers_in_a_word(Form::kKind);

  template <class Form, int Step>
  static HWY_INLINE Words unpack(const std::byte* words, Words spread) {
    return Form::template unpack<Stored, Step, HasZeroPoints>(words, spread);
  }

  template <class Form>
  static HWY_INLINE Words spread(const int8_t* zero_points, int64_t run) {
    return HasZeroPoints ? Form::spread(load_narrow(zero_points + run * kLanes)) : hn::Zero(kWordTag);
  }
};

/// Calls `body(packing)` with the layout's, among those that the arithmetic takes.
template <class Form, class Body>
HWY_INLINE void with_packing(const WeightLayout& layout, const Body& body) {
  using enum Storage;
  if constexpr (!Form::kIsInteger) {
    if (Form::kKind == Arithmetic::kBFloat16Pairs || layout.storage == kBFloat16)
      return body(Packing<kBFloat16, false>());
  }
  if constexpr (Form::kKind == Arithmetic::kFloats) {
    if (layout.storage == kFloat16) return body(Packing<kFloat16, false>());
  }
  if constexpr (Form::kKind == Arithmetic::kShortQuads) {
    body(Packing<kInt4, false>());
  } else if constexpr (Form::kKind != Arithmetic::kBFloat16Pairs) {
    if (layout.storage == kInt4)
      return layout.has_zero_points ? body(Packing<kInt4, true>()) : body(Packing<kInt4, false>());
    layout.has_zero_points ? body(Packing<kInt8, Form::kKind != Arithmetic::kQuads>()) : body(Packing<kInt8, false>());
  }
}

}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
