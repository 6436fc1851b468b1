// What a queue lists: kernels and copies, with the memory that each works on.
#pragma once

#include <array>
#include <vector>

#include "gpu.hpp"

namespace ferrule::vulkan {

/// One run of a pipeline, apart from its buffers. It must outlive the wait for any command that names it.
struct Dispatch {
  VkPipeline pipeline = VK_NULL_HANDLE;
  int32_t group_count = 0;
  uint32_t debug_handle = 0;
  std::vector<uint32_t> parameters;
};

struct Range {
  plugin::DeviceRegion start;
  size_t size = 0;  ///< 0 for a slot that is not used

  bool operator==(const Range&) const = default;
};

inline constexpr size_t kResultSlot = 6;
using Ranges = std::array<Range, kResultSlot + 1>;

/// A dispatch, or else a copy from the first range to the result's. Equal commands do the same.
struct Command {
  const Dispatch* dispatch = nullptr;
  uint64_t serial = 0;  ///< of the dispatch, whose address a later one may get
  Ranges ranges{};

  bool operator==(const Command&) const = default;
};

}  // namespace ferrule::vulkan
