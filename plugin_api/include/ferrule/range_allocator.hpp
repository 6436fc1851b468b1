#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "ferrule/plugin.h"

namespace ferrule {

/// Plans buffers inside one block, such as scratch: hands out aligned ranges, best fit first.
class RangeAllocator {
 public:
  explicit RangeAllocator(size_t alignment = FERRULE_ALIGNMENT) : alignment_(alignment) {}

  size_t size() const { return size_; }

  /// True if the block is sure to stay within the limit when so many bytes are allocated.
  bool has_room(size_t bytes, size_t limit) const {
    return by_size_.lower_bound({rounded(bytes), 0}) != by_size_.end() || size_ + rounded(bytes) <= limit;
  }

  size_t allocate(size_t bytes) {
    bytes = rounded(bytes);
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [room, offset] = *fit;
      take(by_offset_.find(offset));
      if (room > bytes) put(offset + bytes, room - bytes);
      return offset;
    }
    size_t offset = size_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == size_) {
      offset -= take(std::prev(by_offset_.end()));
    }
    size_ = offset + bytes;
    return offset;
  }

  void release(size_t offset, size_t bytes) {
    bytes = rounded(bytes);
    if (const auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) bytes += take(next);
    const auto after = by_offset_.lower_bound(offset);
    if (after != by_offset_.begin() && std::prev(after)->first + std::prev(after)->second == offset) {
      const size_t before = take(std::prev(after));
      offset -= before;
      bytes += before;
    }
    put(offset, bytes);
  }

 private:
  size_t rounded(size_t bytes) const { return (std::max<size_t>(bytes, 1) + alignment_ - 1) / alignment_ * alignment_; }

  void put(size_t offset, size_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  size_t take(std::map<size_t, size_t>::iterator range) {
    const auto [offset, bytes] = *range;
    by_size_.erase({bytes, offset});
    by_offset_.erase(range);
    return bytes;
  }

  size_t alignment_;
  std::map<size_t, size_t> by_offset_;  ///< the free ranges
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t size_ = 0;
};

}  // namespace ferrule
