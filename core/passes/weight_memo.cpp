#include "core/passes/weight_memo.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <utility>

#include "core/graph/operator.hpp"

namespace ferrule::core {
namespace {

/// Keeps a path, some contents and a call apart even if they have the same bytes.
enum class Subject : uint8_t { kPath, kContents, kCall, kOrder };

Digest digest_of_text(Subject subject, std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(text.data(), text.size(), static_cast<uint64_t>(subject));
  return {hash.low64, hash.high64};
}

void append_view(const Value& value, const Digest& bytes, std::string& key) {
  append_to_key(bytes, key);
  append_to_key(value.type.dtype, key);
  append_to_key(value.type.shape, key);
  append_to_key(value.order, key);
}

}  // namespace

void WeightMemo::add_weight(std::string_view path, const Buffer& bytes) {
  add({digest_of_text(Subject::kPath, path), bytes});
}

void WeightMemo::add(const KnownConstant& constant) {
  const auto& [digest, bytes] = constant;
  if (entries_.try_emplace(digest, Entry{bytes}).second) digests_.try_emplace({bytes.data(), bytes.size()}, digest);
}

std::vector<KnownConstant> WeightMemo::all() const {
  std::vector<KnownConstant> constants;
  constants.reserve(entries_.size());
  for (const auto& [digest, entry] : entries_) constants.push_back({digest, entry.bytes});
  return constants;
}

const Buffer* WeightMemo::find(const Digest& digest) {
  const auto found = entries_.find(digest);
  if (found == entries_.end()) return nullptr;
  found->second.is_recent = true;
  return &found->second.bytes;
}

Digest WeightMemo::digest_of(const Buffer& bytes) const {
  const auto found = digests_.find({bytes.data(), bytes.size()});
  return found != digests_.end() ? found->second : digest_of_text(Subject::kContents, bytes.text());
}

std::vector<Tensor> WeightMemo::evaluate(const Graph& graph, const Evaluator& evaluator) {
  std::vector<Digest> digests(graph.values.size());
  for (size_t value = 0; value < digests.size(); ++value) {
    if (const std::optional<Buffer>& constant = graph.values[value].constant) digests[value] = digest_of(*constant);
  }
  for (const Node& node : graph.nodes) {
    std::string key = key_of(*node.op, node.arguments, [&](ValueId input, std::string& text) {
      append_view(graph[input], digests[index_of(input)], text);
    });
    for (const ValueId output : node.outputs) digests[index_of(output)] = digest_of_text(Subject::kCall, key += '.');
  }

  std::vector<Tensor> results;
  ValueIds missing;
  for (const ValueId output : graph.outputs) {
    // A damaged file may have stored any bytes under a digest.
    const Buffer* known = find(digests[index_of(output)]);
    const bool is_known = known != nullptr && known->size() == graph[output].type.byte_count();
    results.push_back({graph[output].type, is_known ? *known : Buffer()});
    if (!is_known) missing.push_back(output);
  }
  if (missing.empty()) return results;

  std::vector<Tensor> computed;
  if (missing.size() == results.size()) {
    computed = evaluator(graph);
  } else {
    Graph rest = graph;
    rest.outputs = missing;
    remove_dead_code(rest);
    computed = evaluator(rest);
  }
  for (size_t index = 0, next = 0; index < results.size() && next < missing.size(); ++index) {
    if (graph.outputs[index] != missing[next]) continue;
    results[index] = std::move(computed[next++]);
    add({digests[index_of(graph.outputs[index])], results[index].buffer});
  }
  return results;
}

Buffer WeightMemo::reordered(const Value& constant, const DimOrder& order, const std::function<Buffer()>& reorder) {
  std::string key;
  append_view(constant, digest_of(constant.constant.value_or(Buffer())), key);
  append_to_key(order, key);
  const Digest digest = digest_of_text(Subject::kOrder, key);
  if (const Buffer* known = find(digest); known != nullptr && known->size() == constant.type.byte_count())
    return *known;
  const Buffer bytes = reorder();
  add({digest, bytes});
  return bytes;
}

void WeightMemo::share_tables(Graph& graph) {
  constexpr size_t kSmallestShared = 256;
  for (Value& value : graph.values) {
    if (!value.constant || value.constant->size() < kSmallestShared) continue;
    Buffer& bytes = *value.constant;
    if (digests_.contains({bytes.data(), bytes.size()})) continue;
    const Digest digest = digest_of(bytes);
    if (const Buffer* known = find(digest); known != nullptr && known->size() == bytes.size()) bytes = *known;
    add({digest, bytes});
  }
}

void WeightMemo::forget_unused() {
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    auto& [bytes, is_recent] = entry->second;
    if (std::exchange(is_recent, false) || bytes.is_shared()) {
      ++entry;
      continue;
    }
    digests_.erase({bytes.data(), bytes.size()});
    entry = entries_.erase(entry);
  }
}

void WeightMemo::forget_all_unused() {
  for (auto& [digest, entry] : entries_) entry.is_recent = false;
  forget_unused();
}

}  // namespace ferrule::core
