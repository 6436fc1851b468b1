// Sorting, the first few ranks, and the places of extremes. All go by integer keys that are in the order wanted.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "../visitors.hpp"
#include "kernels/general/typed_step.hpp"
#include "kernels/general/vectorized.hpp"
#include "kernels/window.hpp"

namespace ferrule::cpu {
namespace {

using kernels::TypedBuffers;

template <class T>
using Key = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

/// The least key comes first. Both zeros have the same one.
template <class T>
struct Ranking {
  Key<T> operator()(T x) const {
    if constexpr (std::is_integral_v<T>) {
      return x ^ flip;
    } else {
      const auto bits = std::bit_cast<Key<T>>(x + 0);
      return std::isnan(x) ? of_nan : (bits < 0 ? bits ^ std::numeric_limits<Key<T>>::max() : bits) ^ flip;
    }
  }

  Key<T> flip;  ///< all ones for a falling order
  Key<T> of_nan;
};

template <class T>
Ranking<T> ranking(bool descends, bool has_nan_first) {
  return {descends ? -1 : 0, has_nan_first ? std::numeric_limits<Key<T>>::min() : std::numeric_limits<Key<T>>::max()};
}

template <class T>
struct Ranked {
  Key<T> key;
  std::make_unsigned_t<Key<T>> place;

  bool operator<(const Ranked& other) const { return key < other.key || (key == other.key && place < other.place); }
};

/// Returns whichever of the two lists holds the result. Long ones go by their keys' bytes, the lowest first.
template <class T>
Ranked<T>* sort_row(Ranked<T>* items, Ranked<T>* spare, int64_t length) {
  using Bits = std::make_unsigned_t<Key<T>>;
  if (length < int64_t{12} * static_cast<int64_t>(sizeof(T))) {
    std::sort(items, items + length);
    return items;
  }
  const auto byte_of = [](const Ranked<T>& item, size_t byte) {
    return ((static_cast<Bits>(item.key) ^ ~(~Bits{} >> 1U)) >> 8 * byte) & 255U;
  };
  std::array<std::array<uint32_t, 256>, sizeof(T)> counts{};
  for (int64_t at = 0; at < length; ++at) {
    for (size_t byte = 0; byte < sizeof(T); ++byte) ++counts[byte][byte_of(items[at], byte)];
  }
  for (size_t byte = 0; byte < sizeof(T); ++byte) {
    if (counts[byte][byte_of(items[0], byte)] == length) continue;
    uint32_t start = 0;
    for (uint32_t& count : counts[byte]) start += std::exchange(count, start);
    for (int64_t at = 0; at < length; ++at) spare[counts[byte][byte_of(items[at], byte)]++] = items[at];
    std::swap(items, spare);
  }
  return items;
}

template <class T>
Key<T> least_key(const T* row, int64_t length, Ranking<T> key_of) {
  return kernels::vectorized([=] {
    Key<T> least = std::numeric_limits<Key<T>>::max();
    for (int64_t at = 0; at < length; ++at) least = std::min(least, key_of(row[at]));
    return least;
  });
}

constexpr int64_t kScannedTogether = 64;

/// Keeps the best so far in a heap, and passes over each block that has none better than the worst of those.
template <class T>
void select_first(const T* row, int64_t length, Ranking<T> key_of, Ranked<T>* heap, int64_t count) {
  std::make_heap(heap, heap + count);
  for (int64_t first = count; first < length; first += kScannedTogether) {
    const int64_t end = std::min(length, first + kScannedTogether);
    if (least_key(row + first, end - first, key_of) >= heap->key) continue;
    for (int64_t at = first; at < end; ++at) {
      if (key_of(row[at]) >= heap->key) continue;
      std::pop_heap(heap, heap + count);
      heap[count - 1] = {key_of(row[at]), static_cast<uint32_t>(at)};
      std::push_heap(heap, heap + count);
    }
  }
  std::sort_heap(heap, heap + count);
}

/// For argsort too, which asks for all.
void visit_ranks(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  const int64_t length = self.size(-1);
  const int64_t count = node.output().size(-1);
  plugin::require(length <= INT32_MAX, "its rows are too long");
  const bool selects = count <= std::max<int64_t>(length / 32, 4) && count < length;
  const int64_t listed = selects ? count : length;
  const kernels::Parts parts(visit.host(), self.element_count() / length, selects ? length : 8 * length);
  kernels::in_working_type(node.dtype(), [&]<class T>(T) {
    const auto kernel =
        [=, key_of = ranking<T>(node.flag("descending"), node.flag("descending"))](const TypedBuffers& buffers) {
          parts.for_each([&](int64_t item, int64_t part) {
            const T* const row = buffers.input<T>(0) + item * length;
            Ranked<T>* ranked = buffers.scratch<Ranked<T>>() + part * 2 * listed;
            for (int64_t at = 0; at < listed; ++at) ranked[at] = {key_of(row[at]), static_cast<uint32_t>(at)};
            if (selects) select_first(row, length, key_of, ranked, count);
            if (!selects) ranked = sort_row(ranked, ranked + listed, length);
            for (int64_t at = 0; at < count; ++at)
              buffers.output<int64_t>()[item * count + at] = static_cast<int64_t>(ranked[at].place);
          });
        };
    kernels::run_typed(visit, {self}, node.output(), kernel, parts.count() * 2 * listed * sizeof(Ranked<T>));
  });
}

template <class T>
int64_t first_of_row(const T* row, int64_t length, Ranking<T> key_of) {
  int64_t place = 0;
  Key<T> least = key_of(row[0]);
  for (int64_t first = 0; first < length; first += kScannedTogether) {
    const Key<T> key = least_key(row + first, std::min(kScannedTogether, length - first), key_of);
    place = key < least ? first : place;
    least = std::min(key, least);
  }
  while (key_of(row[place]) != least) ++place;
  return place;
}

template <bool IsMaximum>
void visit_extreme_index(Visit& visit, const Node& node) {
  constexpr int64_t kColumns = 256;
  const Value self = node.value("self");
  const int64_t dim = node.integer("dim");
  const kernels::Lanes lanes(self, self.order(), dim);
  plugin::require(lanes.length <= INT32_MAX, "its rows are too long");
  const int64_t strips = simd::divide_up(lanes.inner, kColumns);
  const kernels::Parts parts(visit.host(), lanes.outer * strips, lanes.length * std::min(lanes.inner, kColumns));
  kernels::in_working_type(node.dtype(), [&]<class T>(T) {
    const auto kernel = [=, key_of = ranking<T>(IsMaximum, true)](const TypedBuffers& buffers) {
      parts.for_each([&](int64_t item, int64_t /*part*/) {
        const int64_t first = item % strips * kColumns;
        const T* const from = buffers.input<T>(0) + item / strips * lanes.length * lanes.inner + first;
        int64_t* const to = buffers.output<int64_t>() + item / strips * lanes.inner + first;
        if (lanes.inner == 1) return void(*to = first_of_row(from, lanes.length, key_of));
        kernels::vectorized([=, count = std::min(kColumns, lanes.inner - first)] {
          std::array<Key<T>, kColumns> least;
          std::array<Key<T>, kColumns> places{};
          least.fill(std::numeric_limits<Key<T>>::max());
          for (Key<T> row = 0; row < lanes.length; ++row) {
            for (int64_t at = 0; at < count; ++at) {
              const Key<T> key = key_of(from[row * lanes.inner + at]);
              places[at] = key < least[at] ? row : places[at];
              least[at] = std::min(key, least[at]);
            }
          }
          std::copy_n(places.begin(), count, to);
        });
      });
    };
    kernels::run_typed(visit, {{self, kernels::working_dtype(self.dtype()), self.order()}},
                       {node.output(), DType::kInt64,
                        node.flag("keepdim") ? self.order() : order_without(self.order(), std::vector{dim})},
                       kernel);
  });
}

void visit_max_pool_indices(Visit& visit, const Node& node) {
  const Value self = node.value("self");
  const auto spans_along = [&](size_t axis) {
    const kernels::Window window{node.integers("stride")[axis], node.integers("padding")[axis],
                                 node.integers("dilation")[axis]};
    const auto dim = static_cast<int64_t>(axis + 2);
    return kernels::pool_spans(window, node.integers("kernel_size")[axis], self.size(dim), node.output().size(dim),
                               false);
  };
  const int64_t width = self.size(3);
  const int64_t area = self.size(2) * width;
  const kernels::Parts parts(visit.host(), self.size(0) * self.size(1), area);
  kernels::in_working_type(node.dtype(), [&]<class T>(T) {
    const auto kernel = [=, rows = spans_along(0), columns = spans_along(1),
                         key_of = ranking<T>(true, true)](const TypedBuffers& buffers) {
      parts.for_each([&](int64_t plane, int64_t /*part*/) {
        const T* const from = buffers.input<T>(0) + plane * area;
        int64_t* to = buffers.output<int64_t>() + plane * std::ssize(rows) * std::ssize(columns);
        for (const kernels::PoolSpan& row : rows) {
          for (const kernels::PoolSpan& column : columns) {
            int64_t best = row.begin * width + column.begin;
            Key<T> least = std::numeric_limits<Key<T>>::max();
            for (int64_t y = row.begin; y < row.end; y += row.step) {
              for (int64_t at = y * width + column.begin; at < y * width + column.end; at += column.step) {
                const Key<T> key = key_of(from[at]);
                best += (at - best) * static_cast<int64_t>(key < least);
                least = std::min(key, least);
              }
            }
            *to++ = best;
          }
        }
      });
    };
    kernels::run_typed(visit, {self}, node.output(), kernel);
  });
}

}  // namespace

void add_ordering_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.insert(visitors.end(), {{"aten.argsort.stable", kNumbers, visit_ranks},
                                   {"ferrule.first_ranks.default", kNumbers, visit_ranks},
                                   {"aten.argmax.default", kNumbers, visit_extreme_index<true>},
                                   {"aten.argmin.default", kNumbers, visit_extreme_index<false>},
                                   {"ferrule.max_pool_indices.default", kNumbers, visit_max_pool_indices}});
}

}  // namespace ferrule::cpu
