#include "kernels/simd/convert.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/convert.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

template <class T>
constexpr bool kIsNarrowInteger = std::is_integral_v<T> && sizeof(T) <= 2 && !std::is_same_v<T, bool>;

// These two convert whole vectors, where the dtype has a way to, and return how many numbers that made.
template <class T>
int64_t read_vectors(const T* input, int64_t count, float* output) {
  int64_t at = 0;  // NOLINT(misc-const-correctness): not for every dtype
  if constexpr (std::is_class_v<T>) {
    for (; at + kLanes <= count; at += kLanes) store(load_whole(input + at), output + at);
  } else if constexpr (kIsNarrowInteger<T>) {
    for (; at + kLanes <= count; at += kLanes) store(hn::ConvertTo(kTag, load_narrow(input + at)), output + at);
  } else if constexpr (std::is_same_v<T, int32_t>) {
    for (; at + kLanes <= count; at += kLanes) store(hn::ConvertTo(kTag, load_words(input + at)), output + at);
  } else if constexpr (std::is_same_v<T, bool>) {
    for (const auto* bytes = reinterpret_cast<const uint8_t*>(input); at + kLanes <= count; at += kLanes)
      store(hn::ConvertTo(kTag, hn::Min(load_narrow(bytes + at), splat_word(1))), output + at);
  }
  return at;
}

template <class T>
int64_t write_vectors(const float* input, int64_t count, T* output) {
  int64_t at = 0;  // NOLINT(misc-const-correctness): not for every dtype
  if constexpr (std::is_class_v<T>) {
    for (; at + kLanes <= count; at += kLanes) store_whole(load(input + at), output + at);
  } else if constexpr (kIsNarrowInteger<T>) {
    // What does not fit an int32 is left to the plain loop.
    for (; at + kLanes <= count && hn::AllTrue(kTag, hn::Abs(load(input + at)) < splat(0x1p31F)); at += kLanes)
      store_narrow(hn::ConvertTo(kWordTag, load(input + at)), output + at);
  } else if constexpr (std::is_same_v<T, bool>) {
    for (auto* bytes = reinterpret_cast<uint8_t*>(output); at + kLanes <= count; at += kLanes)
      store_narrow(hn::ConvertTo(kWordTag, hn::IfThenZeroElse(load(input + at) == splat(0), splat(1))), bytes + at);
  }
  return at;
}

void read_floats(DType dtype, const void* input, int64_t count, float* output) {
  dispatch(dtype, [=]<class T>(T) {
    using Raw = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    const auto* numbers = static_cast<const Raw*>(input);
    for (int64_t at = read_vectors(static_cast<const T*>(input), count, output); at < count; ++at)
      output[at] = convert<float>(convert<T>(numbers[at]));
  });
}

void write_floats(DType dtype, const float* input, int64_t count, void* output) {
  dispatch(dtype, [=]<class T>(T) {
    auto* numbers = static_cast<T*>(output);
    for (int64_t at = write_vectors(input, count, numbers); at < count; ++at) numbers[at] = convert<T>(input[at]);
  });
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(read_floats);
HWY_EXPORT(write_floats);

void to_floats(DType dtype, const void* input, int64_t count, float* output) {
  if (dtype != DType::kFloat32) return HWY_DYNAMIC_DISPATCH(read_floats)(dtype, input, count, output);
  std::memmove(output, input, count * sizeof(float));
}

void from_floats(DType dtype, const float* input, int64_t count, void* output) {
  if (dtype != DType::kFloat32) return HWY_DYNAMIC_DISPATCH(write_floats)(dtype, input, count, output);
  std::memmove(output, input, count * sizeof(float));
}

void round_to(DType dtype, float* numbers, int64_t count) {
  alignas(64) std::array<uint16_t, 1024> narrow;
  for (int64_t at = 0; at < count; at += std::ssize(narrow)) {
    const int64_t length = std::min<int64_t>(count - at, narrow.size());
    from_floats(dtype, numbers + at, length, narrow.data());
    to_floats(dtype, narrow.data(), length, numbers + at);
  }
}

}  // namespace ferrule::kernels::simd
#endif
