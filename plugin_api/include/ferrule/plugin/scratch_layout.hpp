#pragma once

#include <cstddef>
#include <vector>

#include "ferrule/range_allocator.hpp"

namespace ferrule::plugin {

/// Lays out the values inside a payload in its scratch memory, which each leaves once it has been read for the last
/// time. Tell it of each operation in order: first what that reads, then what it writes.
class ScratchLayout {
 public:
  /// Returns the number of a new buffer.
  size_t write(size_t bytes) {
    if (is_reading_) ++operation_;
    is_reading_ = false;
    buffers_.push_back({bytes, operation_, operation_});
    return buffers_.size() - 1;
  }

  void read(size_t buffer) {
    is_reading_ = true;
    buffers_[buffer].last = operation_ + 1;
  }

  /// Returns the size of the scratch memory. The offsets are known from then on.
  size_t finish(size_t alignment = FERRULE_ALIGNMENT) {
    std::vector<std::vector<size_t>> ending(operation_ + 2);
    for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) ending[buffers_[buffer].last].push_back(buffer);
    RangeAllocator scratch(alignment);
    size_t ended = 0;
    for (Buffer& buffer : buffers_) {
      for (; ended < buffer.first; ++ended) {
        for (const size_t dead : ending[ended]) scratch.release(buffers_[dead].offset, buffers_[dead].bytes);
      }
      buffer.offset = scratch.allocate(buffer.bytes);
    }
    return scratch.size();
  }

  size_t offset_of(size_t buffer) const { return buffers_[buffer].offset; }

 private:
  struct Buffer {
    size_t bytes;
    size_t first;  ///< the operation that writes it
    size_t last;   ///< the last that needs it
    size_t offset = 0;
  };

  std::vector<Buffer> buffers_;
  size_t operation_ = 0;  ///< Those with no read between them count as one.
  bool is_reading_ = false;
};

}  // namespace ferrule::plugin
