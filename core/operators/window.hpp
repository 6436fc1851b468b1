// What convolution and pooling share: per-axis arguments, and the size of a sliding window's output.
#pragma once

#include <algorithm>
#include <string_view>

#include "core/data/check.hpp"
#include "core/operators/builder.hpp"

namespace ferrule::core {

/// Small enough that no product with a size overflows.
inline constexpr int64_t kMaxWindow = int64_t{1} << 22U;

/// Expands the argument to one number for each spatial axis, checks it and returns it.
inline Ints per_axis(Call& call, std::string_view name, size_t axes, int64_t minimum) {
  Ints& list = call.get<Ints>(name);
  if (list.size() == 1) list.resize(axes, int64_t{list.front()});
  const bool in_range =
      std::ranges::all_of(list, [&](int64_t number) { return number >= minimum && number <= kMaxWindow; });
  check(list.size() == axes && in_range, "{} must be {} numbers from {} to {}, not {}", name, axes, minimum, kMaxWindow,
        list);
  return list;
}

inline int64_t window_count(int64_t size, int64_t kernel, int64_t stride, int64_t padding, int64_t dilation,
                            bool ceil_mode = false) {
  const int64_t room = size + 2 * padding - dilation * (kernel - 1) - 1 + (ceil_mode ? stride - 1 : 0);
  check(size > 0 && room >= 0, "a window of {} does not fit a size of {} padded by {}", kernel, size, padding);
  const int64_t count = room / stride + 1;
  // Rounding up never adds a window that starts in the trailing padding.
  return ceil_mode && (count - 1) * stride >= size + padding ? count - 1 : count;
}

}  // namespace ferrule::core
