// Everything is computed transposed, with the queries along the vectors. The keys and the values are then left sides,
// which need no packing, and the softmax needs no sum across a vector.
#include "kernels/simd/attention.hpp"

#include <cstring>

#include "kernels/simd/sharing.hpp"
#include "kernels/simd/strip.hpp"
#include "kernels/simd/transpose.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::kernels::simd::HWY_NAMESPACE {
namespace {

/// The queries of one panel, and what is known of them after some blocks of keys. Rows are `width` long.
struct Panel {
  int64_t head;
  int64_t first;
  int64_t count;
  int64_t width;
  int64_t keys;    ///< how many, from the first on, some query of the panel may see
  float* queries;  ///< [depth, width]
  float* sums;     ///< [value depth, width], weighted relative to the largest score
  float* largest;
  float* total;
};

void start(const Attention& shape, const float* query, const Panel& panel) {
  query += shape.query.starts[panel.head] + panel.first * shape.query.row_stride;
  if (panel.count < panel.width) std::fill_n(panel.queries, shape.depth * panel.width, 0.0F);
  transpose(query, shape.query.row_stride, panel.count, shape.depth, panel.queries, panel.width);
  const Vector scale = splat(shape.scale);
  for (float *at = panel.queries, *end = at + shape.depth * panel.width; at < end; at += kLanes)
    store(load(at) * scale, at);
  std::fill_n(panel.largest, panel.width, std::numeric_limits<float>::lowest());
  std::fill_n(panel.total, panel.width, 0.0F);
}

HWY_INLINE hn::Mask<Tag> load_flags(const uint8_t* from, int64_t stride, int64_t count) {
  std::array<uint8_t, kLanes> flags{};
  if (stride == 0) return splat(*from) > splat(0);
  if (HWY_UNLIKELY(count < kLanes)) from = std::copy_n(from, count, flags.data()) - count;
  const hn::RebindToSigned<Tag> wide;
  return hn::RebindMask(kTag, hn::PromoteTo(wide, hn::LoadU(hn::Rebind<uint8_t, Tag>(), from)) > hn::Zero(wide));
}

/// For one vector of queries, from `first`, against a block of keys.
void apply_masks(const Attention& shape, const AttentionKernel::Buffers& buffers, const Panel& panel, int64_t first,
                 int64_t first_key, int64_t keys, float* scores) {
  const int64_t count = panel.first + panel.count - first;
  const auto change = [=, width = panel.width](const auto& function) FERRULE_INLINE {
    for (int64_t key = 0; key < keys; ++key) store(function(key, load(scores + key * width)), scores + key * width);
  };
  const auto corner_of = [&](const Attention::Matrices& mask) {
    return std::tuple(mask.starts[panel.head] + first * mask.row_stride + first_key * mask.column_stride,
                      mask.row_stride, mask.column_stride);
  };
  if (shape.bias) {
    const auto [corner, row_stride, column_stride] = corner_of(*shape.bias);
    change([count, from = buffers.bias + corner, down = row_stride, across = column_stride](int64_t key, Vector score)
               FERRULE_INLINE {
                 return score + (down == 0 ? splat(from[key * across]) : load(from + key * across, count));
               });
  }
  if (shape.flags) {
    const auto [corner, row_stride, column_stride] = corner_of(*shape.flags);
    change([count, from = buffers.flags + corner, down = row_stride, across = column_stride, fill = shape.fill](
               int64_t key, Vector score) FERRULE_INLINE {
      const hn::Mask<Tag> is_set = load_flags(from + key * across, down, count);
      return fill ? hn::IfThenElse(is_set, splat(*fill), score) : score + hn::IfThenZeroElse(is_set, splat(-kInfinity));
    });
  }
  if (shape.is_causal && first_key + keys > first + 1) {
    change([lead = first_key - first](int64_t key, Vector score) FERRULE_INLINE {
      // Replaced and not added to, because the hidden key may hold a NaN.
      return hn::IfThenElse(hn::Iota(kTag, 0) < splat(static_cast<float>(lead + key)), splat(-kInfinity), score);
    });
  }
}

/// Turns one vector's scores into weights, and brings what was summed before to their scale. A NaN may get lost in the
/// maximum, but not in the total.
void weigh(const Panel& panel, int64_t at, int64_t keys, int64_t summed_rows, float* scores) {
  const int64_t width = panel.width;
  const Vector before = load(panel.largest + at);
  Bundle<2> tops{before, load(scores + (keys - 1) * width)};
  for (int64_t key = 0; key + 1 < keys; key += 2)
    tops = {hn::Max(tops[0], load(scores + key * width)), hn::Max(tops[1], load(scores + (key + 1) * width))};
  const Vector largest = hn::Max(tops[0], tops[1]);
  Vector total = splat(0);
  map_in_bundles(scores, width, scores, width, keys, [&](const auto& bundle) FERRULE_INLINE {
    return each(
        [&](Vector weight) FERRULE_INLINE {
          total = total + weight;
          return weight;
        },
        quick_exp(each([=](Vector score) FERRULE_INLINE { return score - largest; }, bundle)));
  });
  const Vector fading = quick_exp(before - largest);
  store(largest, panel.largest + at);
  store(hn::MulAdd(load(panel.total + at), fading, total), panel.total + at);
  float* const sums = panel.sums + at;
  for (int64_t row = 0; row < summed_rows; ++row) store(load(sums + row * width) * fading, sums + row * width);
}

/// For `count` queries from `first` on. At least 1.
int64_t visible_keys(const Attention& shape, const AttentionKernel::Buffers& buffers, int64_t head, int64_t first,
                     int64_t count) {
  if (!buffers.filled || !shape.flags) return shape.is_causal ? std::min(shape.keys, first + count) : shape.keys;
  const Attention::Matrices& mask = *shape.flags;
  const uint8_t* const corner = buffers.flags + mask.starts[head] + first * mask.row_stride;
  const size_t length = mask.row_stride == 0 ? 1 : count;
  int64_t keys = std::max<int64_t>(*buffers.filled, 1);
  while (keys > 1 && std::memchr(corner + (keys - 1) * mask.column_stride, 1, length) == nullptr) --keys;
  return keys;
}

/// A weight of zero would not hide a value that is NaN or infinite. Returns how many of a block's keys can be summed by
/// their weights alone: all, unless such a value is causally hidden from some query of the panel.
int64_t plainly_summed_keys(const AttentionKernel& plan, const Panel& panel, const float* values, int64_t first_key,
                            int64_t keys) {
  if (!plan.shape.is_causal) return keys;
  const int64_t seen_by_all = std::clamp<int64_t>(panel.first + 1 - first_key, 0, keys);
  const int64_t depth = plan.shape.value_depth;
  const int64_t stride = plan.shape.value.column_stride;
  Vector poison = splat(0);
  for (int64_t key = seen_by_all; key < keys; ++key) {
    const float* value = values + plan.value_steps[key];
    for (int64_t at = 0, step = stride == 1 ? kLanes : 1; at < depth; at += step)
      poison = hn::Or(poison, (stride == 1 ? load(value + at, depth - at) : splat(value[at * stride])) * splat(0));
  }
  return hn::AllFalse(kTag, hn::IsNaN(poison)) ? keys : seen_by_all;
}

/// Adds one key's value to the sums of only those queries that may see it.
void add_where_visible(const AttentionKernel& plan, const Panel& panel, int64_t key, const float* value,
                       const float* weights) {
  for (int64_t at = 0; at < panel.width; at += kLanes) {
    const auto is_hidden = hn::Iota(kTag, 0) < splat(static_cast<float>(key - panel.first - at));
    for (int64_t row = 0; row < plan.shape.value_depth; ++row) {
      float* const sums = panel.sums + row * panel.width + at;
      store(load(sums) + hn::IfThenZeroElse(is_hidden, load(weights + at) * splat(value[plan.value_rows[row]])), sums);
    }
  }
}

void attend_to_block(const AttentionKernel& plan, const AttentionKernel::Buffers& buffers, const Panel& panel,
                     int64_t first_key, float* scores) {
  const Attention& shape = plan.shape;
  const int64_t keys = std::min(plan.block_keys, panel.keys - first_key);
  multiply({buffers.key + shape.key.starts[panel.head] + first_key * shape.key.row_stride, plan.key_rows.data(), keys,
            plan.key_steps.data(), shape.depth, panel.queries, panel.width, Finish{}, scores, panel.width, scores});
  for (int64_t at = 0; at < panel.width; at += kLanes) {
    apply_masks(shape, buffers, panel, panel.first + at, first_key, keys, scores + at);
    weigh(panel, at, keys, first_key > 0 ? shape.value_depth : 0, scores + at);
  }
  const float* values = buffers.value + shape.value.starts[panel.head] + first_key * shape.value.row_stride;
  const int64_t plain = plainly_summed_keys(plan, panel, values, first_key, keys);
  multiply({values, plan.value_rows.data(), shape.value_depth, plan.value_steps.data(), plain, scores, panel.width,
            Finish{nullptr, first_key > 0 ? panel.sums : nullptr, {}}, panel.sums, panel.width, scores});
  for (int64_t key = plain; key < keys; ++key)
    add_where_visible(plan, panel, first_key + key, values + plan.value_steps[key], scores + key * panel.width);
}

void finish(const Attention& shape, const Panel& panel, float* output) {
  for (int64_t at = 0, width = panel.width; at < width; at += kLanes) {
    const Vector total = load(panel.total + at);
    const Vector scale = shape.is_safe ? hn::IfThenZeroElse(total == splat(0), splat(1) / total) : splat(1) / total;
    float* const sums = panel.sums + at;
    for (int64_t row = 0, rows = shape.value_depth; row < rows; ++row)
      store(load(sums + row * width) * scale, sums + row * width);
  }
  transpose<float>(panel.sums, panel.width, shape.value_depth, panel.count,
                   output + shape.output.starts[panel.head] + panel.first * shape.output.row_stride,
                   shape.output.row_stride);
}

/// A few panels go through the keys together, so that each block is fetched once for all of them.
void attend(const AttentionKernel& plan, const AttentionKernel::Buffers& buffers, int64_t head, int64_t first,
            int64_t end, float* scratch) {
  const Attention& shape = plan.shape;
  std::array<Panel, std::max<int64_t>(AttentionKernel::kItemQueries / (2 * kLanes), 1)> room;
  const std::span panels(room.data(), divide_up(end - first, 2 * kLanes));
  int64_t keys = 0;
  for (int64_t query = first; Panel& panel : panels) {
    const int64_t count = std::min(2 * kLanes, end - query);
    const int64_t width = divide_up(count, kLanes) * kLanes;
    float* queries = scratch + 2 * kLanes * plan.block_keys + (query - first) * (shape.depth + shape.value_depth + 2);
    float* largest = queries + (shape.depth + shape.value_depth) * width;
    panel = {head,
             query,
             count,
             width,
             visible_keys(shape, buffers, head, query, count),
             queries,
             queries + shape.depth * width,
             largest,
             largest + width};
    start(shape, buffers.query, panel);
    keys = std::max(keys, panel.keys);
    query += count;
  }
  for (int64_t key = 0; key < keys; key += plan.block_keys) {
    for (const Panel& panel : panels) {
      if (key < panel.keys) attend_to_block(plan, buffers, panel, key, scratch);
    }
  }
  for (const Panel& panel : panels) finish(shape, panel, buffers.output);
}

}  // namespace
}  // namespace ferrule::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::kernels::simd {

HWY_EXPORT(attend);

namespace {

constexpr int64_t kMostBlockKeys = 128;

std::vector<int64_t> multiples(int64_t count, int64_t stride) {
  std::vector<int64_t> list(count);
  for (int64_t at = 0; at < count; ++at) list[at] = at * stride;
  return list;
}

}  // namespace

double Attention::cycles() const {
  constexpr int64_t kSoftmaxCost = 24;  // in multiply-adds for each score
  return cycles_for(static_cast<double>(std::ssize(query.starts) * Panels(queries).padded) *
                    static_cast<double>(keys * (depth + value_depth + kSoftmaxCost)));
}

AttentionKernel::AttentionKernel(plugin::Host services, Attention attention)
    : host(services),
      shape(std::move(attention)),
      workers(workers_for(host, shape.cycles())),
      floats_for_each(
          in_whole_lines(2 * lane_count() * kMostBlockKeys + kItemQueries * (shape.depth + shape.value_depth + 2))),
      block_keys(divide_up(shape.keys, divide_up(shape.keys, kMostBlockKeys))),
      key_rows(multiples(block_keys, shape.key.row_stride)),
      key_steps(multiples(shape.depth, shape.key.column_stride)),
      value_rows(multiples(shape.value_depth, shape.value.column_stride)),
      value_steps(multiples(block_keys, shape.value.row_stride)) {}

void AttentionKernel::operator()(const Buffers& buffers) const {
  const int64_t runs = divide_up(shape.queries, kItemQueries);
  share(host, workers, std::ssize(shape.query.starts) * runs, [&](Share& items) {
    while (const std::optional<int64_t> item = items.next()) {
      const int64_t first = *item % runs * kItemQueries;
      HWY_DYNAMIC_DISPATCH(attend)(*this, buffers, *item / runs, first, std::min(first + kItemQueries, shape.queries),
                                   buffers.scratch + items.worker() * floats_for_each);
    }
  });
}

}  // namespace ferrule::kernels::simd
#endif
