#include "kernels/simd/one_query.hpp"

#include <cmath>

#include "kernels/simd/sharing.hpp"
#include "kernels/simd/strided_loop.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/one_query.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockKeys = OneQuery::kBlockKeys;
constexpr float kLowest = std::numeric_limits<float>::lowest();

/// What one block gives one head: its weighted values, and behind them its largest score and the sum of its weights.
float* partial_of(const OneQuery& shape, const OneQuery::Buffers& buffers, int64_t head, int64_t block) {
  return buffers.scratch + (block * shape.groups * shape.heads + head) * (shape.value_depth + 2);
}

HWY_INLINE void prefetch_row(const void* row, int64_t size) {
  for (int64_t at = 0; at < size; at += 64) prefetch(reinterpret_cast<uintptr_t>(row) + at);
}

template <class T>
HWY_INLINE float dot(const float* query, const T* key, int64_t depth) {
  Vector sum = splat(0);
  for_each_vector(depth, [&](int64_t at, int64_t count) FERRULE_INLINE {
    sum = hn::MulAdd(load(query + at, count), load_some(key + at, count), sum);
  });
  return hn::GetLane(hn::SumOfLanes(kTag, sum));
}

/// Adds up `Width` vectors of each visible value, of which the last has `count` lanes.
template <int64_t Width, class T>
HWY_INLINE void sum_values(const T* values, int64_t stride, const float* weights, const uint8_t* flags, int64_t keys,
                           int64_t count, float* sums) {
  Bundle<Width> totals;
  FERRULE_UNROLL for (int64_t part = 0; part < Width; ++part) totals[part] = splat(0);
  for (int64_t key = 0; key < keys; ++key, values += stride) {
    if (flags[key] == 0) continue;
    FERRULE_UNROLL for (int64_t part = 0; part < Width; ++part) {
      totals[part] = hn::MulAdd(splat(weights[key]), load_some(values + part * kLanes, count), totals[part]);
    }
  }
  FERRULE_UNROLL for (int64_t part = 0; part < Width; ++part) store(totals[part], sums + part * kLanes, count);
}

template <class T>
void attend_as(const OneQuery& shape, const OneQuery::Buffers& buffers, int64_t group, int64_t block) {
  const int64_t first = block * kBlockKeys;
  const int64_t keys = std::min(kBlockKeys, buffers.filled - first);
  const int64_t depth = shape.depth;
  const int64_t width = shape.value_depth;
  const T* const key_rows = static_cast<const T*>(buffers.key) + (group * shape.capacity + first) * depth;
  const T* const value_rows = static_cast<const T*>(buffers.value) + (group * shape.capacity + first) * width;
  for (int64_t member = 0; member < shape.heads; ++member) {
    const int64_t head = group * shape.heads + member;
    const uint8_t* const flags = buffers.flags + shape.flag_starts[head] + first;
    alignas(64) std::array<float, kBlockKeys> weights;
    weights.fill(-kInfinity);
    float largest = kLowest;
    for (int64_t key = 0; key < keys; ++key) {
      if (flags[key] == 0) continue;
      // Memory is kept busy with the values during the first head's scores, and with the next keys during the last's.
      if (member == 0) prefetch_row(value_rows + key * width, width * sizeof(T));
      if (member == shape.heads - 1 && first + kBlockKeys + key < buffers.filled)
        prefetch_row(key_rows + (kBlockKeys + key) * depth, depth * sizeof(T));
      weights[key] = dot(buffers.query + head * depth, key_rows + key * depth, depth) * shape.scale;
      largest = std::max(largest, weights[key]);  // A NaN gets lost here, but not in the total.
    }
    Vector total = splat(0);
    for (int64_t at = 0; at < kBlockKeys; at += kLanes) {
      const Vector weight = quick_exp(load(&weights[at]) - splat(largest));
      store(weight, &weights[at]);
      total = total + weight;
    }
    float* const partial = partial_of(shape, buffers, head, block);
    int64_t at = 0;
    for (; at + 4 * kLanes <= width; at += 4 * kLanes)
      sum_values<4>(value_rows + at, width, weights.data(), flags, keys, kLanes, partial + at);
    for (; at < width; at += kLanes)
      sum_values<1>(value_rows + at, width, weights.data(), flags, keys, width - at, partial + at);
    partial[width] = largest;
    partial[width + 1] = hn::GetLane(hn::SumOfLanes(kTag, total));
  }
}

void attend_to_keys(const OneQuery& shape, const OneQuery::Buffers& buffers, int64_t group, int64_t block) {
  if (shape.dtype == DType::kFloat32) return attend_as<float>(shape, buffers, group, block);
  if (shape.dtype == DType::kFloat16) return attend_as<Float16>(shape, buffers, group, block);
  attend_as<BFloat16>(shape, buffers, group, block);
}

void join_blocks(const OneQuery& shape, const OneQuery::Buffers& buffers, int64_t blocks) {
  const int64_t width = shape.value_depth;
  for (int64_t head = 0; head < shape.groups * shape.heads; ++head) {
    float largest = kLowest;
    for (int64_t block = 0; block < blocks; ++block)
      largest = std::max(largest, partial_of(shape, buffers, head, block)[width]);
    float total = 0;
    for (int64_t block = 0; block < blocks; ++block) {
      float* const partial = partial_of(shape, buffers, head, block);
      partial[width] = std::exp(partial[width] - largest);
      total += partial[width] * partial[width + 1];
    }
    for_each_vector(width, [&](int64_t at, int64_t count) FERRULE_INLINE {
      Vector sum = splat(0);
      for (int64_t block = 0; block < blocks; ++block) {
        const float* const partial = partial_of(shape, buffers, head, block);
        sum = hn::MulAdd(splat(partial[width]), load(partial + at, count), sum);
      }
      store(sum * splat(total == 0 ? 0 : 1 / total), buffers.output + head * width + at, count);
    });
  }
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(attend_to_keys);
HWY_EXPORT(join_blocks);

size_t OneQuery::scratch_floats() const { return divide_up(capacity, kBlockKeys) * groups * heads * (value_depth + 2); }

void OneQuery::operator()(plugin::Host host, const Buffers& buffers) const {
  const int64_t blocks = divide_up(buffers.filled, kBlockKeys);
  const auto cycles = static_cast<double>(groups * buffers.filled * (depth + value_depth));
  share(host, workers_for(host, cycles), groups * blocks, [&](Share& items) {
    while (const std::optional<int64_t> item = items.next())
      HWY_DYNAMIC_DISPATCH(attend_to_keys)(*this, buffers, *item / blocks, *item % blocks);
  });
  HWY_DYNAMIC_DISPATCH(join_blocks)(*this, buffers, blocks);
}

}  // namespace ferrule::kernels::simd
#endif
