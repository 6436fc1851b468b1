#include "summary.hpp"

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>
#include <numeric>
#include <set>

namespace ferrule::presentation {
namespace {

/// Keeps the digits of a word such as int64.
std::string without_numbers(const std::string& reason) {
  std::string kept;
  for (const char letter : reason) {
    const bool is_in_word = !kept.empty() && std::isalnum(static_cast<unsigned char>(kept.back())) != 0;
    if (is_in_word || std::isdigit(static_cast<unsigned char>(letter)) == 0) kept += letter;
  }
  return kept;
}

template <class Map, class Item>
std::vector<Item> largest_first(const Map& map, size_t Item::* count) {
  std::vector<Item> items;
  items.reserve(map.size());
  for (const auto& [key, item] : map) items.push_back(item);
  std::ranges::stable_sort(items, std::greater(), count);
  return items;
}

}  // namespace

Summary::Summary(const std::vector<NodeInfo>& nodes) {
  std::map<std::string, Share> by_backend;
  std::map<std::pair<std::string, std::string>, Reason> by_words;
  std::set<size_t> crossing;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const NodeInfo& node = nodes[index];
    for (Share* share : {&total, &by_backend.try_emplace(node.backend, Share{node.backend}).first->second}) {
      ++share->nodes;
      share->partitions += index == 0 || nodes[index - 1].partition != node.partition ? 1 : 0;
      share->operations += node.operations;
    }
    for (const size_t producer : node.producers) {
      if (nodes[producer].backend != node.backend) crossing.insert(producer);
    }
    transfers.insert(transfers.end(), node.transfers.begin(), node.transfers.end());
    layout_conversions += node.target == "ferrule.reorder.default" ? 1 : 0;
    dtype_conversions += node.target == "aten._to_copy.default" ? 1 : 0;
    quantize_conversions +=
        node.target.starts_with("quantized_decomposed.") && node.target.find("quantize_per_") != std::string::npos ? 1
                                                                                                                   : 0;
    for (const auto& [backend, words] : node.declined) {
      Reason& reason = by_words.try_emplace({backend, without_numbers(words)}, Reason{backend, words}).first->second;
      ++reason.count;
      reason.varies = reason.varies || words != reason.example;
    }
  }
  border_tensors = crossing.size();
  for (const size_t producer : crossing) {
    const TensorInfo& tensor = nodes[producer].output;
    border_bytes += std::accumulate(tensor.shape.begin(), tensor.shape.end(),
                                    static_cast<double>(size_of(tensor.dtype)), std::multiplies<double>());
  }
  shares = largest_first(by_backend, &Share::nodes);
  reasons = largest_first(by_words, &Reason::count);
}

}  // namespace ferrule::presentation
