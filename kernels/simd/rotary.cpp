#include "kernels/simd/rotary.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/rotary.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

template <class T>
void rotate_as(const void* head, const void* cos, const void* sin, int64_t half, void* output) {
  for_each_vector(half, [&](int64_t at, int64_t count) FERRULE_INLINE {
    const auto part = [&](const void* numbers, int64_t which) FERRULE_INLINE {
      return load_some(static_cast<const T*>(numbers) + which * half + at, count);
    };
    const Vector first = part(head, 0);
    const Vector second = part(head, 1);
    store_some(first * part(cos, 0) - second * part(sin, 0), static_cast<T*>(output) + at, count);
    store_some(second * part(cos, 1) + first * part(sin, 1), static_cast<T*>(output) + half + at, count);
  });
}

void rotate_head(DType dtype, const void* head, const void* cos, const void* sin, int64_t half, void* output) {
  if (dtype == DType::kFloat32) return rotate_as<float>(head, cos, sin, half, output);
  if (dtype == DType::kFloat16) return rotate_as<Float16>(head, cos, sin, half, output);
  rotate_as<BFloat16>(head, cos, sin, half, output);
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(rotate_head);

void rotate(DType dtype, const void* head, const void* cos, const void* sin, int64_t half, void* output) {
  HWY_DYNAMIC_DISPATCH(rotate_head)(dtype, head, cos, sin, half, output);
}

}  // namespace ferrule::kernels::simd
#endif
