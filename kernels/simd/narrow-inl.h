// Loads and stores of numbers that are narrower than a vector's lanes, compiled once for each instruction set.
#if defined(FERRULE_SIMD_NARROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_NARROW_INL_H
#undef FERRULE_SIMD_NARROW_INL_H
#else
#define FERRULE_SIMD_NARROW_INL_H
#endif

#include <cstring>

#include "ferrule/float16.hpp"
#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {

using WordTag = hn::RebindToSigned<Tag>;
/// As many int32 as a Vector has floats.
using Words = hn::Vec<WordTag>;
inline constexpr WordTag kWordTag;

HWY_INLINE Words splat_word(int32_t word) { return hn::Set(kWordTag, word); }
HWY_INLINE Words bits_of(Vector floats) { return hn::BitCast(kWordTag, floats); }
HWY_INLINE Vector floats_in(Words bits) { return hn::BitCast(kTag, bits); }
HWY_INLINE Words load_words(const void* from) { return hn::LoadU(kWordTag, static_cast<const int32_t*>(from)); }
HWY_INLINE void store_words(Words words, void* to) { hn::StoreU(words, kWordTag, static_cast<int32_t*>(to)); }

/// Widens integers of 8 or 16 bits. Touches only `count`, if that is less than a vector.
template <class T>
HWY_INLINE Words load_narrow(const T* from, int64_t count = kLanes) {
  const hn::Rebind<T, Tag> narrow;
  if (HWY_LIKELY(count >= kLanes)) return hn::PromoteTo(kWordTag, hn::LoadU(narrow, from));
  std::array<T, kLanes> lanes{};
  std::copy_n(from, count, lanes.begin());
  return hn::PromoteTo(kWordTag, hn::LoadU(narrow, lanes.data()));
}

/// Keeps the lowest bits of each word.
template <class T>
HWY_INLINE void store_narrow(Words words, T* to, int64_t count = kLanes) {
  using Unsigned = std::make_unsigned_t<T>;
  const hn::Rebind<Unsigned, Tag> narrow;
  const auto numbers = hn::TruncateTo(narrow, hn::BitCast(hn::RebindToUnsigned<Tag>(), words));
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(numbers, narrow, reinterpret_cast<Unsigned*>(to));
  std::array<Unsigned, kLanes> lanes;
  hn::StoreU(numbers, narrow, lanes.data());
  std::copy_n(lanes.begin(), count, to);
}

// Where the CPU does not convert float16, Highway's stand-in neither rounds nor knows infinity.
#undef FERRULE_CONVERTS_FLOAT16
#define FERRULE_CONVERTS_FLOAT16 ((HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_TARGET == HWY_NEON)

HWY_INLINE Vector load_whole(const Float16* from) {
#if FERRULE_CONVERTS_FLOAT16
  return hn::PromoteTo(kTag,
                       hn::LoadU(hn::Rebind<hwy::float16_t, Tag>(), reinterpret_cast<const hwy::float16_t*>(from)));
#else
  std::array<float, kLanes> lanes;
  std::copy_n(from, kLanes, lanes.begin());
  return load(lanes.data());
#endif
}

HWY_INLINE void store_whole(Vector floats, Float16* to) {
#if FERRULE_CONVERTS_FLOAT16
  const hn::Rebind<hwy::float16_t, Tag> narrow;
  hn::StoreU(hn::DemoteTo(narrow, floats), narrow, reinterpret_cast<hwy::float16_t*>(to));
#else
  std::array<float, kLanes> lanes;
  store(floats, lanes.data());
  std::ranges::transform(lanes, to, [](float lane) { return Float16(lane); });
#endif
}

HWY_INLINE Vector load_whole(const BFloat16* from) {
  return floats_in(hn::ShiftLeft<16>(load_narrow(reinterpret_cast<const uint16_t*>(from))));
}

HWY_INLINE void store_whole(Vector floats, BFloat16* to) {
  const hn::RebindToUnsigned<Tag> tag;
  const auto bits = hn::BitCast(tag, hn::IfThenElse(hn::IsNaN(floats), floats_in(splat_word(0x7FC00000)), floats));
  const auto rounded = bits + hn::Set(tag, 0x7FFF) + hn::And(hn::ShiftRight<16>(bits), hn::Set(tag, 1));
  store_narrow(hn::BitCast(kWordTag, hn::ShiftRight<16>(rounded)), reinterpret_cast<uint16_t*>(to));
}

HWY_INLINE Vector load_whole(const float* from) { return load(from); }
HWY_INLINE void store_whole(Vector floats, float* to) { store(floats, to); }

// These two touch only `count` floats of any width, if that is less than a vector.
template <class T>
HWY_INLINE Vector load_some(const T* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return load_whole(from);
  std::array<T, kLanes> lanes{};
  std::copy_n(from, count, lanes.begin());
  return load_whole(lanes.data());
}

template <class T>
HWY_INLINE void store_some(Vector floats, T* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return store_whole(floats, to);
  std::array<T, kLanes> lanes;
  store_whole(floats, lanes.data());
  std::copy_n(lanes.begin(), count, to);
}

}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
