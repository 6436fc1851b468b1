#include "host/program/shape_cache.hpp"

#include <utility>

namespace ferrule::host {

std::shared_ptr<const Plan> ShapeCache::find(const core::Variant& variant) {
  const std::scoped_lock lock(mutex_);
  const auto found = places_.find(variant);
  if (found == places_.end()) return {};
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->plan;
}

ShapeCache::Entry ShapeCache::measured(std::shared_ptr<const Plan> plan) const {
  // Measured on the heap, with the steps of the cpu backend. What other plugins keep for a task is not known.
  constexpr size_t kBytesOfAPlan = 4096;
  constexpr size_t kBytesOfAValue = 400;
  constexpr size_t kBytesOfANode = 1250;
  constexpr size_t kSmallestShared = 256;
  const core::Graph& graph = plan->graph();
  Entry entry{{}, kBytesOfAPlan + graph.values.size() * kBytesOfAValue + graph.nodes.size() * kBytesOfANode, {}};
  std::unordered_set<const std::byte*> seen;
  for (const core::Value& value : graph.values) {
    if (!value.constant || exempt_.contains(value.constant->data())) continue;
    if (value.constant->size() < kSmallestShared) {
      entry.own_bytes += kSmallestShared;
    } else if (seen.insert(value.constant->data()).second) {
      entry.constants.push_back(*value.constant);
    }
  }
  // An executor holds about as much again as it decodes.
  for (const core::Partition& partition : plan->lowering->partitions)
    entry.own_bytes += partition.payload ? 2 * partition.payload->bytes.size() : 0;
  entry.plan = std::move(plan);
  return entry;
}

void ShapeCache::count_in(const Entry& entry) {
  ++usage_.shapes;
  usage_.bytes += entry.own_bytes;
  for (const core::Buffer& constant : entry.constants)
    usage_.bytes += ++holders_[constant.data()] == 1 ? constant.size() : 0;
}

void ShapeCache::count_out(const Entry& entry) {
  --usage_.shapes;
  usage_.bytes -= entry.own_bytes;
  for (const core::Buffer& constant : entry.constants) {
    if (--holders_[constant.data()] > 0) continue;
    holders_.erase(constant.data());
    usage_.bytes -= constant.size();
  }
}

bool ShapeCache::add(const core::Variant& variant, std::shared_ptr<const Plan> plan) {
  Entry added = measured(std::move(plan));
  added.variant = variant;
  size_t added_bytes = added.own_bytes;
  for (const core::Buffer& constant : added.constants) added_bytes += constant.size();

  std::list<Entry> dropped;  // destroyed after the lock is released
  const std::scoped_lock lock(mutex_);
  count_in(added);
  entries_.push_front(std::move(added));
  places_[variant] = entries_.begin();
  for (auto entry = std::prev(entries_.end());
       entry != entries_.begin() && usage_.bytes - added_bytes > usage_.byte_limit;) {
    const auto oldest = entry--;
    if (oldest->plan.use_count() > 1) continue;
    count_out(*oldest);
    places_.erase(oldest->variant);
    dropped.splice(dropped.end(), entries_, oldest);
    ++usage_.evictions;
  }
  return !dropped.empty();
}

ShapeCache::Usage ShapeCache::usage() const {
  const std::scoped_lock lock(mutex_);
  return usage_;
}

}  // namespace ferrule::host
