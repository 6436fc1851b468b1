// What the passes that recognise patterns have in common.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "core/graph/uses.hpp"
#include "core/operators/builder.hpp"

namespace ferrule::core {

/// Goes through a graph in order, and lets a rule look back from each node and build another way to its result.
class Rewriter {
 public:
  /// Returns the new result, or nothing. What it built in vain is taken back, also if the type is not the node's.
  using Rule = std::function<std::optional<Traced>(Rewriter&, const Node&)>;

  /// Also removes the code that became dead.
  static void sweep(Graph& graph, const Rule& rule);

  Traced operator[](ValueId id);
  /// The node's tensor argument at this position.
  Traced operand(const Node& node, size_t position) { return (*this)[std::get<ValueId>(node.arguments[position])]; }

  const Node* producer_of(ValueId id) const { return uses_.producing_node(id); }
  /// The producer, if it is a call of this operator.
  const Node* made_by(ValueId id, std::string_view target) const;
  /// Likewise, and only if nothing else reads the value, so that taking it in computes nothing twice.
  const Node* made_only_for_this(ValueId id, std::string_view target) const;
  size_t uses_of(ValueId id) const { return uses_.count_of(id); }
  DType dtype_of(ValueId id) const { return graph_[id].type.dtype; }
  bool is_constant(ValueId id) const { return graph_[id].constant.has_value(); }
  /// The one number that fills a float constant.
  std::optional<double> number_in(ValueId id) const;
  /// The value before any views of it.
  Traced before_views(Traced value);
  /// What the value is a cast of, if that cast is between float32 and `narrow`, either way.
  std::optional<Traced> before_cast(Traced value, DType narrow);

  /// Makes the new nodes count as coming from this one, and not from the last of the pattern.
  void attribute_to(const Node& node) { debug_handle_ = node.debug_handle; }

 private:
  explicit Rewriter(Graph& graph) : graph_(graph), uses_(graph) {}

  /// Returns whether the node was replaced. What replaces it is appended to the graph.
  bool rewrite(size_t index, const Rule& rule);
  /// Makes all that reads the one value read the other. Returns false if that cannot be done.
  bool redirect(ValueId from, ValueId to);
  /// Takes the node out of the index, with all that only it needed.
  void retire(size_t index);

  Graph& graph_;
  Uses uses_;
  const Node* node_ = nullptr;      ///< the one that the rule is looking at
  std::optional<Builder> builder_;  ///< made only if the rule asks for a value
  CompositeTypes composite_types_;
  uint32_t debug_handle_ = 0;
};

/// The matrix that the right side of a product is, once or repeated for a batch.
std::optional<Traced> repeated_matrix(Rewriter& graph, Traced right);

}  // namespace ferrule::core
