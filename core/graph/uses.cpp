#include "core/graph/uses.hpp"

#include <algorithm>
#include <utility>

namespace ferrule::core {

Uses::Uses(const Graph& graph) : Uses(graph, graph.values.size()) {
  for (size_t node = 0, count = graph.nodes.size(); node < count; ++node) add(node);
  for (const ValueId result : graph.results()) {
    ++entries_[index_of(result)].count;
    entries_[index_of(result)].is_result = true;
  }
}

std::optional<size_t> Uses::producer_of(ValueId value) const {
  const uint32_t producer = entry_of(value).producer;
  return producer == kNoNode ? std::nullopt : std::optional<size_t>(producer);
}

const Node* Uses::producing_node(ValueId value) const {
  const std::optional<size_t> producer = producer_of(value);
  return producer ? &graph_->nodes[*producer] : nullptr;
}

std::span<const uint32_t> Uses::users_of(ValueId value) const {
  const Entry& entry = entry_of(value);
  return entry.only_user == kNoNode ? std::span(entry.users) : std::span(&entry.only_user, 1);
}

void Uses::add(size_t node) {
  if (entries_.size() < graph_->values.size()) entries_.resize(graph_->values.size());
  const auto index = static_cast<uint32_t>(node);
  for_each_input(graph_->nodes[node], [&](ValueId input) {
    Entry& entry = entries_[index_of(input)];
    ++entry.count;
    if (entry.users.empty() && (entry.only_user == kNoNode || entry.only_user == index)) {
      entry.only_user = index;
    } else if (entry.users.empty()) {
      entry.users = {std::exchange(entry.only_user, kNoNode), index};
    } else if (entry.users.back() != index) {
      entry.users.push_back(index);
    }
  });
  for (const ValueId output : graph_->nodes[node].outputs) entries_[index_of(output)].producer = index;
}

void Uses::remove(size_t node) {
  for_each_input(graph_->nodes[node], [&](ValueId input) {
    Entry& entry = entries_[index_of(input)];
    --entry.count;
    if (entry.only_user == node) entry.only_user = kNoNode;
    std::erase(entry.users, node);
  });
  for (const ValueId output : graph_->nodes[node].outputs) {
    if (uint32_t& producer = entries_[index_of(output)].producer; producer == node) producer = kNoNode;
  }
}

void Uses::move_results(ValueId from, ValueId to) {
  entries_[index_of(to)].count += std::exchange(entries_[index_of(from)].count, 0);
  entries_[index_of(to)].is_result |= std::exchange(entries_[index_of(from)].is_result, false);
}

}  // namespace ferrule::core
