#include "core/formats/pt2/storage.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

/// The bytes from a tensor's first element to the end of its last.
struct Extent {
  explicit Extent(const StoredTensor& tensor) : width(static_cast<int64_t>(size_of(tensor.type.dtype))) {
    if (element_count(tensor.type.shape) == 0) return;
    begin = tensor.offset * width;
    end = begin + width;
    for (size_t dim = 0; dim < tensor.strides.size(); ++dim)
      end += (tensor.type.shape[dim] - 1) * tensor.strides[dim] * width;
  }

  int64_t width;
  int64_t begin = 0;
  int64_t end = 0;
};

/// Calls `visit` with the place of each byte of a tensor that is not empty.
template <class Visit>
void for_each_byte(const StoredTensor& tensor, const Visit& visit) {
  const Shape& shape = tensor.type.shape;
  const auto width = static_cast<int64_t>(size_of(tensor.type.dtype));
  for (int64_t element = 0, count = element_count(shape); element < count; ++element) {
    int64_t offset = tensor.offset;
    for (int64_t dim = std::ssize(shape), rest = element; dim-- > 0; rest /= shape[dim])
      offset += rest % shape[dim] * tensor.strides[dim];
    for (int64_t byte = 0; byte < width; ++byte) visit(offset * width + byte);
  }
}

/// PyTorch saves a storage twice if both the state_dict and the constants have views of it, and records no link. Two
/// storages with the very same bytes count as one, unless each is a tensor of its own in one and the same layout.
bool have_one_storage(const StoredTensor& first, const StoredTensor& second) {
  if (first.is_constant == second.is_constant) return first.storage_name == second.storage_name;
  const bool are_twins =
      first.type == second.type && first.strides == second.strides && first.type.byte_count() == first.storage.size();
  return !are_twins && first.type.dtype == second.type.dtype && first.storage.text() == second.storage.text();
}

bool share_bytes(const StoredTensor& first, const StoredTensor& second) {
  if (!have_one_storage(first, second)) return false;
  const Extent own(first);
  const Extent other(second);
  if (own.end <= other.begin || other.end <= own.begin) return false;
  // Views such as pair[:, 0] and pair[:, 1] lie between each other's elements.
  std::vector<bool> is_own(first.storage.size());
  for_each_byte(first, [&](int64_t byte) { is_own[byte] = true; });
  bool overlaps = false;
  for_each_byte(second, [&](int64_t byte) { overlaps = overlaps || is_own[byte]; });
  return overlaps;
}

}  // namespace

void check_states_are_apart(const Model& model, const std::map<std::string, StoredTensor>& weights) {
  const Graph& graph = model.graph;
  if (graph.states.empty()) return;
  std::set<std::string> used;
  const auto use = [&](ValueId id) {
    if (graph[id].constant && weights.contains(graph[id].name)) used.insert(graph[id].name);
  };
  for (const Node& node : graph.nodes) for_each_input(node, use);
  std::ranges::for_each(graph.results(), use);
  if (model.flow) {
    for (const GenericWeight* weight : model.generic_weights()) {
      if (weight->update == kNoValue && weights.contains(weight->path)) used.insert(weight->path);
    }
  }
  // Only storages of one size can be the same.
  std::multimap<size_t, const std::string*> by_size;
  for (const std::string& path : used) by_size.emplace(weights.at(path).storage.size(), &path);

  for (const State& state : graph.states) {
    const std::string& path = graph[state.input].name;
    if (!weights.contains(path)) continue;  // It is the random state.
    const StoredTensor& written = weights.at(path);
    for (auto [other, end] = by_size.equal_range(written.storage.size()); other != end; ++other) {
      const StoredTensor& read = weights.at(*other->second);
      check(
          !share_bytes(written, read),
          "the model writes to {}, which shares its memory with {}{}; keep one buffer, and take views of it in forward",
          path, *other->second,
          written.is_constant == read.is_constant
              ? ""
              : " as far as the file shows (if it does not, register both as persistent buffers)");
    }
    by_size.emplace(written.storage.size(), &path);
  }
}

}  // namespace ferrule::core
