#include "kernels/simd/pooling.hpp"

#include "kernels/simd/strided_loop.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/pooling.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

/// Pools `Width` vectors of channels at once, so that their chains of dependent instructions overlap.
template <bool IsMaximum, int64_t Width>
HWY_INLINE void pool_channels(const PoolSpan& rows, const PoolSpan& columns, const Index& strides, float divisor,
                              int64_t count, const float* input, float* output) {
  std::array<Vector, Width> totals;
  FERRULE_UNROLL for (int64_t part = 0; part < Width; ++part) totals[part] = splat(IsMaximum ? -kInfinity : 0);
  for (int64_t row = rows.begin; row < rows.end; row += rows.step) {
    for (int64_t column = columns.begin; column < columns.end; column += columns.step) {
      const float* pixel = input + row * strides[2] + column * strides[3];
      FERRULE_UNROLL for (int64_t part = 0; part < Width; ++part) {
        const Vector x = load(pixel + part * kLanes, count);
        totals[part] = IsMaximum ? maximum(x, totals[part]) : totals[part] + x;
      }
    }
  }
  FERRULE_UNROLL for (int64_t part = 0; part < Width; ++part) {
    store(IsMaximum ? totals[part] : totals[part] / splat(divisor), output + part * kLanes, count);
  }
}

template <bool IsMaximum>
void pool_row_as(const Pooling& pooling, const TensorView& input, const TensorView& output, int64_t image,
                 int64_t row) {
  constexpr int64_t kWidth = 4;
  const int64_t channels = input.shape[1];
  const float* source = input.first<float>() + image * input.strides[0];
  float* target = output.first<float>() + image * output.strides[0] + row * output.strides[2];
  const PoolSpan rows = pooling.rows[row];
  for (const PoolSpan columns : pooling.columns) {
    const auto divisor = static_cast<float>(pooling.divisor_of(rows, columns));
    int64_t at = 0;
    for (; at + kWidth * kLanes <= channels; at += kWidth * kLanes) {
      pool_channels<IsMaximum, kWidth>(rows, columns, input.strides, divisor, kLanes, source + at, target + at);
    }
    for (; at < channels; at += kLanes) {
      pool_channels<IsMaximum, 1>(rows, columns, input.strides, divisor, channels - at, source + at, target + at);
    }
    target += channels;
  }
}

void pool_row(const Pooling& pooling, const TensorView& input, const TensorView& output, int64_t image, int64_t row) {
  (pooling.is_maximum ? pool_row_as<true> : pool_row_as<false>)(pooling, input, output, image, row);
}

/// The last vector of a pixel overlaps the one before.
template <class Bytes>
void pool_bytes_as(Bytes tag, const Pooling& pooling, const TensorView& input, std::array<int64_t, 2> range,
                   const TensorView& output, int64_t image, int64_t row) {
  using T = hn::TFromD<Bytes>;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const int64_t channels = input.shape[1];
  const Index strides = input.strides;
  const T* const source = input.first<T>() + image * strides[0];
  T* target = output.first<T>() + image * output.strides[0] + row * output.strides[2];
  const PoolSpan rows = pooling.rows[row];
  for (const PoolSpan columns : pooling.columns) {
    for (int64_t next = 0; next < channels; next += lanes) {
      const int64_t at = std::min(next, channels - lanes);
      auto largest = hn::Set(tag, static_cast<T>(range[0]));
      for (int64_t down = rows.begin; down < rows.end; down += rows.step) {
        for (int64_t across = columns.begin; across < columns.end; across += columns.step)
          largest = hn::Max(largest, hn::LoadU(tag, source + down * strides[2] + across * strides[3] + at));
      }
      hn::StoreU(hn::Min(largest, hn::Set(tag, static_cast<T>(range[1]))), tag, target + at);
    }
    target += channels;
  }
}

void pool_byte_row(const Pooling& pooling, const TensorView& input, std::array<int64_t, 2> range,
                   const TensorView& output, int64_t image, int64_t row) {
  const auto pool_as = [&]<class T>(T) {
    const auto with = [&](auto tag) { pool_bytes_as(tag, pooling, input, range, output, image, row); };
    if (input.shape[1] >= 64) return with(hn::CappedTag<T, 64>());
    input.shape[1] >= 16 ? with(hn::CappedTag<T, 16>()) : with(hn::CappedTag<T, 1>());
  };
  input.dtype == DType::kInt8 ? pool_as(int8_t{}) : pool_as(uint8_t{});
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(pool_row);
HWY_EXPORT(pool_byte_row);

void pool(plugin::Host host, const Pooling& pooling, const TensorView& input, const TensorView& output) {
  const int64_t height = output.shape[2];
  host.parallel_for(output.shape[0] * height, grain_for(input.strides[0] / height), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      HWY_DYNAMIC_DISPATCH(pool_row)(pooling, input, output, row / height, row % height);
  });
}

void pool_largest_bytes(plugin::Host host, const Pooling& pooling, const TensorView& input, int64_t minimum,
                        int64_t maximum, const TensorView& output) {
  const int64_t height = output.shape[2];
  host.parallel_for(output.shape[0] * height, grain_for(input.strides[0] / height), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      HWY_DYNAMIC_DISPATCH(pool_byte_row)(pooling, input, {minimum, maximum}, output, row / height, row % height);
  });
}

}  // namespace ferrule::kernels::simd
#endif
