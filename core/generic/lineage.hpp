// Where each tensor of a generic graph comes from, and whose memory it shares, as far as cutting the graph into stages
// depends on that.
#pragma once

#include <optional>
#include <vector>

#include "core/generic/generic_graph.hpp"

namespace ferrule::core {

class Lineage {
 public:
  /// Also rewrites the graph, so that a tensor is read by one name only, and sharing no longer depends on sizes.
  explicit Lineage(GenericGraph& graph);

  /// The tensor that owns its memory.
  ValueId root_of(ValueId tensor) const { return facts_[index_of(tensor)].root; }
  std::optional<size_t> node_of(ValueId tensor) const { return facts_[index_of(tensor)].node; }
  std::optional<size_t> weight_of(ValueId tensor) const { return facts_[index_of(tensor)].weight; }
  /// True if any node writes to its memory.
  bool is_written(ValueId tensor) const { return facts_[index_of(root_of(tensor))].is_written; }
  /// True if it follows from the inputs' shapes and from weights that never change.
  bool is_constant(ValueId tensor) const { return facts_[index_of(tensor)].is_constant; }
  /// True if each stage that reads the tensor computes it anew. A constant then still folds, and a view shows the
  /// latest contents of its memory.
  bool is_replayed(ValueId tensor) const {
    return node_of(tensor) && (is_constant(tensor) || (root_of(tensor) != tensor && is_written(tensor)));
  }

 private:
  struct Facts {
    ValueId root = kNoValue;
    std::optional<size_t> node{};
    std::optional<size_t> weight{};
    bool is_written = false;
    bool is_constant = false;
  };

  void find_roots(GenericGraph& graph);
  void find_constants(const GenericGraph& graph, const Symbols& given);

  std::vector<Facts> facts_;
};

/// Those in the node's arguments, and in the shapes of the tensors that it reads and makes. They may repeat.
std::vector<uint32_t> symbols_in(const GenericGraph& graph, const GenericNode& node);

}  // namespace ferrule::core
