#pragma once

#include <unordered_map>
#include <vector>

#include "core/generic/generic_graph.hpp"

namespace ferrule::core {

/// Copies pieces of a generic graph into a new one, which numbers its tensors, sizes and symbols anew.
class GraphPart {
 public:
  explicit GraphPart(const GenericGraph& whole) : whole_(&whole) { graph.origins = whole.origins; }

  /// These take ids of the whole, and return those of the part. No tensor keeps its strides.
  ValueId tensor(ValueId id);
  SizeId size(SizeId id);
  uint32_t symbol(uint32_t id);
  void add(GenericNode node);

  GenericGraph graph;
  std::vector<uint32_t> symbols;  ///< the id in the whole of each of the part's

 private:
  const GenericGraph* whole_;
  std::unordered_map<ValueId, ValueId> tensors_;
  std::unordered_map<SizeId, SizeId> sizes_;
  std::unordered_map<uint32_t, uint32_t> symbols_;
};

}  // namespace ferrule::core
