#include "core/generic/compress_weights.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "core/graph/quantization.hpp"
#include "core/operators/table.hpp"

namespace ferrule::core {
namespace {

constexpr uint64_t kEachByte = 0x0101010101010101;

/// All the bits that are set in any byte, before and after adding 8 to each. It ends early for wider numbers.
struct Bits {
  explicit Bits(std::string_view bytes) {
    for (size_t at = 0; at < bytes.size() && fits_four(); at += sizeof(uint64_t)) {
      uint64_t word = 0;
      std::memcpy(&word, bytes.data() + at, std::min(sizeof(word), bytes.size() - at));
      plain |= word;
      raised |= ((word & 0x7F * kEachByte) + 8 * kEachByte) ^ (word & 0x80 * kEachByte);
    }
  }

  bool fits_four() const { return (raised & 0xF0 * kEachByte) == 0; }

  uint64_t plain = 0;
  uint64_t raised = 0;
};

Tensor packed(const Tensor& weight, Slabs& slabs) {
  const TensorType type{DType::kUInt8, {weight.type.shape[0], weight.type.shape[1] / 2}};
  const Tensor result{type, slabs.allocate(type.byte_count())};
  const std::byte* const from = weight.buffer.data();
  std::byte* const to = result.buffer.mutable_data();
  for (size_t at = 0, count = type.byte_count(); at < count; ++at)
    to[at] = (from[2 * at] & std::byte{15}) | from[2 * at + 1] << 4;
  return result;
}

/// Lets the weights that are all zeros, such as an empty cache, share bytes that take no memory.
void share_zeros(GenericGraph& graph) {
  std::vector<Buffer*> blanks;
  size_t largest = 0;
  for (GenericWeight& weight : graph.weights) {
    if (!weight.contents.buffer.is_blank()) continue;
    largest = std::max(largest, blanks.emplace_back(&weight.contents.buffer)->size());
    weight.contents.buffer.drop_pages();
  }
  if (blanks.empty()) return;
  const Buffer zeros = Buffer::zeros(largest);
  for (Buffer* blank : blanks) *blank = zeros.slice(0, blank->size());
}

}  // namespace

void compress_weights(GenericGraph& graph) {
  share_zeros(graph);
  // A weight that is written to is state, perhaps through a view.
  const auto writes_bytes = [&](const GenericNode& node) {
    return node.written != kNoValue && graph[node.written].dtype == DType::kInt8;
  };
  if (std::ranges::any_of(graph.nodes, writes_bytes)) return;

  // The origin of the outputs must stay the last.
  const Origin outputs = graph.origins[graph.origins.size() - 1];
  std::vector<GenericNode> nodes;
  std::vector<GenericWeight> weights;
  std::map<std::pair<const std::byte*, Shape>, Tensor> known;  // for tied weights
  Slabs slabs;
  for (GenericWeight& weight : graph.weights) {
    const Shape& shape = weight.contents.type.shape;
    const bool is_matrix = weight.contents.type.dtype == DType::kInt8 && shape.size() == 2 && weight.update == kNoValue;
    const std::optional<Bits> bits = is_matrix ? std::optional(Bits(weight.contents.buffer.text())) : std::nullopt;
    if (!bits || !bits->fits_four() || (bits->plain != 0 && shape[1] % 2 != 0) || element_count(shape) == 0) {
      weights.push_back(std::move(weight));
      continue;
    }
    const Operator& op = *find_operator(bits->plain == 0 ? "aten.zeros.default" : kUnpackInt4);
    GenericNode& node = nodes.emplace_back(GenericNode{&op, op.default_arguments()});
    node.outputs = {weight.tensor};
    node.debug_handle = graph.origins.add({graph[weight.tensor].name, op.name, ""});
    if (bits->plain == 0) {
      node.arguments[0] = shape;
      node.arguments[op.position_of("dtype")] = DType::kInt8;
    } else {
      const auto [entry, is_new] = known.try_emplace({weight.contents.buffer.data(), shape});
      if (is_new) entry->second = packed(weight.contents, slabs);
      const auto tensor = static_cast<ValueId>(graph.tensors.size());
      graph.tensors.push_back({graph[weight.tensor].name + ".packed"});
      node.arguments[0] = tensor;
      weights.push_back({tensor, weight.path, entry->second});
    }
    weight.contents.buffer.drop_pages();
  }
  graph.weights = std::move(weights);
  if (nodes.empty()) return;
  graph.nodes.insert(graph.nodes.begin(), nodes.begin(), nodes.end());
  graph.origins.add(outputs);
}

}  // namespace ferrule::core
