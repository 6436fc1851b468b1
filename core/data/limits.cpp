#include "core/data/limits.hpp"

#include <atomic>

#include "core/data/check.hpp"
#include "core/data/machine.hpp"

namespace ferrule::core {
namespace {

std::atomic<size_t> chosen_limit;
std::atomic<size_t> used_memory;

void check_room(size_t used, size_t bytes) {
  const size_t limit = memory_limit();
  if (bytes > limit || used > limit - bytes)
    throw PastLimit(
        fmt::format("{} more bytes are past the memory limit of {}, of which {} are in use", bytes, limit, used));
}

}  // namespace

void set_memory_limit(size_t bytes) { chosen_limit = bytes; }

size_t memory_limit() {
  static const size_t usable = usable_memory();
  const size_t chosen = chosen_limit;
  return chosen == 0 ? usable : chosen;
}

void check_memory(size_t bytes) { check_room(used_memory, bytes); }

void claim_memory(size_t bytes) {
  size_t used = used_memory;
  do {
    check_room(used, bytes);
  } while (!used_memory.compare_exchange_weak(used, used + bytes));
}

void release_memory(size_t bytes) { used_memory -= bytes; }

void check_graph_size(size_t nodes, size_t values) {
  constexpr size_t kBytesOfAValue = 512;  // with its node, roughly
  if (nodes > kMaxNodes || values > kMaxValues)
    throw PastLimit(fmt::format("the graph is past the limit of {} nodes or {} tensors", kMaxNodes, kMaxValues));
  check_memory(values * kBytesOfAValue);
}

void check_json(std::string_view text) {
  check(text.size() <= kMaxJsonSize, "the JSON is past the limit of {} MiB", kMaxJsonSize >> 20U);
  int depth = 0;
  size_t items = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (text[at] == ']' || text[at] == '}') {
      --depth;
    } else if (text[at] == '[' || text[at] == '{' || text[at] == ',') {
      depth += text[at] == ',' ? 0 : 1;
      check(depth <= kMaxJsonDepth, "the JSON is past the limit of {} levels of nesting", kMaxJsonDepth);
      check(++items <= kMaxJsonItems, "the JSON is past the limit of {} items", kMaxJsonItems);
    }
  }
  constexpr size_t kBytesOfAnItem = 64;
  check_memory(text.size() + items * kBytesOfAnItem);
}

}  // namespace ferrule::core
