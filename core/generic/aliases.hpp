// Makes in-place operators pure. PyTorch's tensors are names for shared storage, so a write through one name changes
// what the others hold. Here each name is a path of view nodes from its storage: a write undoes the path to get the
// storage's new value, and a read follows the path again if the storage has changed.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/operators/builder.hpp"

namespace ferrule::core {

class Aliases {
 public:
  bool contains(const std::string& name) const { return names_.contains(name); }

  /// The name gets a storage of its own.
  void define(const std::string& name, ValueId value);
  /// `value` was made from what `base` holds now, by view nodes from `first_node` on.
  void define_view(const std::string& name, const std::string& base, ValueId value, const Graph& graph,
                   size_t first_node);

  /// Forbids writes to the name's storage, because it has a view that is not tracked.
  void freeze(const std::string& name) { find(name).storage->is_frozen = true; }

  ValueId read(const std::string& name, Builder& builder);
  void write(const std::string& name, ValueId value, Builder& builder);
  /// Whether anything was written to the name's storage, even if it changed nothing.
  bool is_written(const std::string& name) const { return names_.at(name).storage->is_written; }

 private:
  struct Storage {
    ValueId value;
    bool is_written = false;
    bool is_frozen = false;
  };
  /// A view's path goes on from its base's, so the paths form a tree.
  struct Step {
    Node node;
    const Step* before;
  };
  struct Name {
    std::shared_ptr<Storage> storage;
    ValueId seen;  ///< the storage's value when `value` was made
    ValueId value;
    const Step* last_step;
  };

  Name& find(const std::string& name);
  static std::vector<Node> path_of(const Name& name);

  std::deque<Step> steps_;
  std::unordered_map<std::string, Name> names_;
};

}  // namespace ferrule::core
