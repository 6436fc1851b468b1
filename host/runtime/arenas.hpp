#pragma once

#include <map>
#include <utility>
#include <vector>

#include "host/runtime/memory_plan.hpp"

namespace ferrule::host {

/// A runner's working memory, which all its plans share.
class RunnerArenas {
 public:
  /// Makes them large enough for the plan, and returns where each of its arenas starts. Throws if there is no room.
  void fit(const MemoryPlan& plan, std::vector<Address>& starts);
  /// Frees those that are far larger than any of the plans needs: one huge input must not hold its memory for ever.
  void trim_to(const std::vector<const MemoryPlan*>& plans);
  size_t host_size() const;

 private:
  /// The memory, and which of a plan's arenas in it.
  using Key = std::pair<const Device*, size_t>;

  static Key key_of(const MemoryPlan& plan, size_t arena);

  std::map<Key, Memory> arenas_;
};

}  // namespace ferrule::host
