#include "host/compiler/constant_pool.hpp"

#include <algorithm>
#include <cstring>

namespace ferrule::host {

void ConstantPool::share(core::Graph& graph) {
  constexpr size_t kSummed = 4096;
  for (core::Value& value : graph.values) {
    if (!value.constant || value.constant->is_mapped()) continue;
    core::Buffer& bytes = *value.constant;
    const std::pair key(bytes.size(), core::checksum(bytes.bytes().first(std::min(bytes.size(), kSummed))));
    const auto [first, last] = buffers_.equal_range(key);
    const auto same = std::find_if(first, last, [&](const auto& entry) {
      return entry.second.data() == bytes.data() || std::memcmp(entry.second.data(), bytes.data(), bytes.size()) == 0;
    });
    bytes = (same != last ? same : buffers_.emplace(key, bytes))->second;
  }
}

void ConstantPool::forget_unused() {
  std::erase_if(buffers_, [](const auto& entry) { return entry.second.lifetime().use_count() <= 1; });
}

}  // namespace ferrule::host
