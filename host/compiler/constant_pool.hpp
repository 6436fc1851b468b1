#pragma once

#include <map>

#include "core/graph/graph.hpp"

namespace ferrule::host {

/// Each shape of a model folds its constants anew. Here the equal ones become one, and so do their packed forms.
class ConstantPool {
 public:
  /// Replaces each constant on the heap by an equal one that was seen before, if there is one.
  void share(core::Graph& graph);
  /// Lets go of the constants that nothing else holds.
  void forget_unused();

 private:
  std::multimap<std::pair<size_t, uint32_t>, core::Buffer> buffers_;  ///< by size and a checksum of their start
};

}  // namespace ferrule::host
