// What the passes that recognise patterns have in common.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "core/operators/builder.hpp"

namespace ferrule::core {

/// Goes through a graph in order, and lets a rule look back from each node and build another way to its result.
class Rewriter {
 public:
  /// Returns the new result, or nothing. What it built in vain is taken back, also if the type is not the node's.
  using Rule = std::function<std::optional<Traced>(Rewriter&, const Node&)>;

  /// Also removes the code that became dead.
  static void sweep(Graph& graph, const Rule& rule);

  Traced operator[](ValueId id) { return (*builder_)[id]; }
  /// The node's tensor argument at this position.
  Traced operand(const Node& node, size_t position) { return (*this)[std::get<ValueId>(node.arguments[position])]; }

  const Node* producer_of(ValueId id) const;
  /// The producer, if it is a call of this operator.
  const Node* made_by(ValueId id, std::string_view target) const;
  /// Likewise, and only if nothing else reads the value, so that taking it in computes nothing twice.
  const Node* made_only_for_this(ValueId id, std::string_view target) const;
  int uses_of(ValueId id) const { return index_of(id) < uses_.size() ? uses_[index_of(id)] : 1; }
  bool is_constant(ValueId id) const { return graph_[id].constant.has_value(); }
  /// The one number that fills a float constant.
  std::optional<double> number_in(ValueId id) const;
  /// The value before any views of it.
  Traced before_views(Traced value);

  /// Makes the new nodes count as coming from this one, and not from the last of the pattern.
  void attribute_to(const Node& node) { debug_handle_ = node.debug_handle; }

 private:
  explicit Rewriter(Graph& graph);
  ValueId replacement_of(ValueId id) const {
    return replacements_[index_of(id)] == kNoValue ? id : replacements_[index_of(id)];
  }
  /// Returns whether the node was replaced.
  bool rewrite(Node node, const Rule& rule);

  Graph& graph_;
  std::vector<int> uses_;
  std::vector<bool> is_result_;
  ValueIds replacements_;
  std::vector<const Node*> producers_;
  Builder* builder_ = nullptr;
  uint32_t debug_handle_ = 0;
};

}  // namespace ferrule::core
