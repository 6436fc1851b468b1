#include "host/memory_plan.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

namespace ferrule::host {
namespace {

using core::ValueId;

/// Hands out aligned ranges, best fit first.
class RangeAllocator {
 public:
  size_t size() const { return size_; }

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
  static size_t rounded(size_t bytes) { return core::aligned_size(std::max<size_t>(bytes, 1)); }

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

  std::map<size_t, size_t> by_offset_;  ///< the free ranges
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t size_ = 0;
};

}  // namespace

bool may_share(const core::Graph& graph, const Task& task, Reuse reuse) {
  return std::ranges::count(task.inputs, reuse.input) == 1 &&
         graph[reuse.input].type.byte_count() == graph[reuse.output].type.byte_count();
}

MemoryPlan plan_memory(const core::Graph& graph, const std::vector<Task>& tasks) {
  const size_t never = tasks.size();
  std::vector<size_t> last_use(graph.values.size());
  for (size_t task = 0; task < tasks.size(); ++task) {
    for (const ValueId id : tasks[task].inputs) last_use[index_of(id)] = task;
    for (const ValueId id : tasks[task].outputs) last_use[index_of(id)] = task;
  }
  for (const ValueId id : graph.results()) last_use[index_of(id)] = never;

  MemoryPlan plan;
  plan.value_offsets.resize(graph.values.size());
  RangeAllocator arena;
  std::map<ValueId, size_t> live;
  const auto size_of_value = [&](ValueId id) { return graph[id].type.byte_count(); };
  const auto put = [&](ValueId id, size_t offset) { plan.value_offsets[index_of(id)] = live[id] = offset; };
  for (const ValueId input : graph.inputs) put(input, arena.allocate(size_of_value(input)));
  const std::set<ValueId> callers(graph.inputs.begin(), graph.inputs.end());

  for (size_t index = 0; index < tasks.size(); ++index) {
    const Task& task = tasks[index];
    for (const auto& [output, input] : task.reuses) {
      const bool is_spare = live.contains(input) && !callers.contains(input) && last_use[index_of(input)] == index;
      if (is_spare && !live.contains(output) && may_share(graph, task, {output, input}))
        put(output, live.extract(input).mapped());
    }
    for (const ValueId output : task.outputs) {
      if (!live.contains(output)) put(output, arena.allocate(size_of_value(output)));
    }
    const size_t scratch_size = task.executable->abi().scratch_size;
    arena.release(plan.scratch_offsets.emplace_back(arena.allocate(scratch_size)), scratch_size);
    for (const core::ValueIds* side : {&task.inputs, &task.outputs}) {
      for (const ValueId id : *side) {
        if (last_use[index_of(id)] == index && live.contains(id))
          arena.release(live.extract(id).mapped(), size_of_value(id));
      }
    }
  }
  plan.size = arena.size();
  return plan;
}

}  // namespace ferrule::host
