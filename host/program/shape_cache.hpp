// The plans for the shapes that calls have brought, as far as they fit a number of bytes.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "host/runtime/plan.hpp"

namespace ferrule::host {

/// `find` and `usage` are safe on any thread. The rest must be called one at a time.
class ShapeCache {
 public:
  struct Usage {
    size_t shapes = 0;
    size_t bytes = 0;
    size_t byte_limit = 0;
    uint64_t evictions = 0;
  };

  void set_limit(size_t bytes) { usage_.byte_limit = bytes; }
  /// Says that the program holds these bytes anyway, so they count for no shape.
  void exempt(const core::Buffer& constant) { exempt_.insert(constant.data()); }

  /// Null if it is not there.
  std::shared_ptr<const Plan> find(const core::Variant& variant);
  /// Then drops the plans that were used least lately, until those besides the new one fit the limit. It never drops
  /// one that a runner holds: that one's executables would be destroyed on the runner's thread, outside every lock.
  /// Returns whether it dropped any.
  bool add(const core::Variant& variant, std::shared_ptr<const Plan> plan);
  Usage usage() const;

 private:
  struct Entry {
    std::shared_ptr<const Plan> plan;
    size_t own_bytes;                     ///< an estimate for its graph, tasks and payloads
    std::vector<core::Buffer> constants;  ///< those that are large enough to count once for all that share them
    core::Variant variant{};
  };

  Entry measured(std::shared_ptr<const Plan> plan) const;
  void count_in(const Entry& entry);
  void count_out(const Entry& entry);

  mutable std::mutex mutex_;  ///< never held during a call into a plugin
  std::list<Entry> entries_;  ///< the last used first
  std::map<core::Variant, std::list<Entry>::iterator> places_;
  std::unordered_map<const std::byte*, size_t> holders_;  ///< how many entries have each constant
  std::unordered_set<const std::byte*> exempt_;
  Usage usage_;
};

}  // namespace ferrule::host
