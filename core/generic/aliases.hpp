// Makes in-place operators pure. PyTorch's tensors are names for shared storage, so a write through one changes what
// the others hold. Here each tensor is a path of view nodes from its storage: a write undoes the path to get the
// storage's new value, and a read follows the path again if the storage has changed.
#pragma once

#include <deque>
#include <vector>

#include "core/operators/builder.hpp"

namespace ferrule::core {

/// `tensor` and `base` are ids in the generic graph, and `value` is one in the graph that is being built.
class Aliases {
 public:
  explicit Aliases(size_t tensor_count) : tensors_(tensor_count) {}

  bool is_defined(ValueId tensor) const { return tensors_[index_of(tensor)].storage != nullptr; }

  /// The tensor gets a storage of its own.
  void define(ValueId tensor, ValueId value);
  /// `value` was made from what `base` holds now, by view nodes from `first_node` on.
  void define_view(ValueId tensor, ValueId base, ValueId value, const Graph& graph, size_t first_node);

  /// Forbids writes to the tensor's storage, because it has a view that is not tracked.
  void freeze(ValueId tensor) { tensors_[index_of(tensor)].storage->is_frozen = true; }

  ValueId read(ValueId tensor, Builder& builder);
  void write(ValueId tensor, ValueId value, Builder& builder);
  /// True if anything was written to the tensor's storage, even if it changed nothing.
  bool is_written(ValueId tensor) const { return tensors_[index_of(tensor)].storage->is_written; }

 private:
  struct Storage {
    ValueId value;
    bool is_written = false;
    bool is_frozen = false;
  };
  /// A view's path goes on from its base's, so the paths form a tree.
  struct Link {
    const Node* node;
    const Link* before;
  };
  struct View {
    Storage* storage = nullptr;
    ValueId seen = kNoValue;  ///< the storage's value when `value` was made
    ValueId value = kNoValue;
    const Link* last_link = nullptr;
  };

  static std::vector<const Node*> path_of(const View& view);

  std::deque<Storage> storages_;
  std::deque<Link> links_;
  std::vector<View> tensors_;
};

}  // namespace ferrule::core
