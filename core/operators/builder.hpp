// Adds nodes to a graph by calling operators, much as PyTorch code does. Every node passes through its operator's
// rule here, so a graph holds only checked nodes in their one spelling.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/operators/table.hpp"

namespace ferrule::core {

class Builder;

/// A value of the graph being built.
class Traced {
 public:
  Traced(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  operator ValueId() const { return id_; }
  Builder& builder() const { return *builder_; }

  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return std::ssize(shape()); }
  /// A negative dim counts from the end.
  int64_t size(int64_t dim) const;
  bool is_empty() const { return element_count(shape()) == 0; }

  /// Calls an operator with this value as its first argument.
  Traced call(std::string_view target, std::vector<Argument> rest = {}) const;

  Traced to(DType dtype) const;
  /// In float32 if this is a 16-bit float, as PyTorch computes those.
  Traced widened() const;
  Traced view(Shape shape) const;
  Traced expand(Shape shape) const;
  Traced permute(Ints dims) const;
  Traced transpose(int64_t first, int64_t second) const;
  Traced unsqueeze(int64_t dim) const;
  Traced squeeze(int64_t dim) const;
  Traced slice(int64_t dim, int64_t start, int64_t end) const;

 private:
  Builder* builder_;
  ValueId id_;
};

Traced operator+(Traced left, Argument right);
Traced operator-(Traced left, Argument right);
Traced operator*(Traced left, Argument right);
Traced operator/(Traced left, Argument right);

struct Results {
  Results(Traced only) : ids{only} {}
  Results(ValueIds all) : ids(std::move(all)) {}

  ValueIds ids;
};

/// The result types of composites, by key_of() their calls. A model repeats its layers, and working out such a type
/// takes a whole decomposition.
using CompositeTypes = std::unordered_map<std::string, TensorType>;

/// Appends the nodes that stand for one source node. They are called `name.1`, `name.2` and so on.
class Builder {
 public:
  Builder(Graph& graph, uint32_t debug_handle, std::string name);

  Graph& graph() const { return *graph_; }
  Traced operator[](ValueId id) { return {*this, id}; }

  /// Arguments left off the end take their defaults.
  ValueIds call(const Operator& op, std::vector<Argument> arguments);
  Traced call(std::string_view target, std::vector<Argument> arguments);

  /// Appends the parts of a node, or returns false if it has no decomposition.
  bool decompose(const Node& node);

  /// Appends a node as it is. Only for arguments that have been through the operator's rule.
  ValueIds append(const Operator& op, std::vector<Argument> arguments, std::vector<TensorType> results);

  Traced constant(Tensor tensor);
  Traced indices(const Ints& list);
  /// A tensor cast to the dtype, or a number as a 0-d constant of it.
  Traced tensor_of(const Argument& operand, DType dtype);

  /// Gives the source node's own name to its result, if that was computed here.
  void name_result(ValueId result);

  /// Without this, a rule may give kNoValue for the results after the first, such as a pool's indices.
  bool wants_all_results = false;
  /// Optional, and shared between the builders of a graph.
  CompositeTypes* composite_types = nullptr;

 private:
  friend class Call;

  std::string next_name();

  Graph* graph_;
  uint32_t debug_handle_;
  std::string name_;
  size_t first_value_;
  int named_ = 0;
};

/// Remembers a graph's size, to undo what is appended afterwards.
class Checkpoint {
 public:
  explicit Checkpoint(Graph& graph) : graph_(&graph), values_(graph.values.size()), nodes_(graph.nodes.size()) {}

  size_t first_new_node() const { return nodes_; }
  void roll_back() const;

 private:
  Graph* graph_;
  size_t values_;
  size_t nodes_;
};

/// One call of an operator, as its rule sees it. What the rule writes to the arguments is what backends get.
class Call {
 public:
  Call(Builder& builder, const Operator& op, std::vector<Argument> arguments, bool wants_parts);

  Builder& builder() const { return *builder_; }
  const Operator& op() const { return *op_; }
  std::vector<Argument>& arguments() { return arguments_; }
  Argument& operator[](std::string_view name) { return arguments_[op_->position_of(name)]; }

  /// Whether the operator has this parameter and the argument is not None.
  bool has(std::string_view name);

  template <class T>
  T& get(std::string_view name) {
    T* value = std::get_if<T>(&(*this)[name]);
    if (value == nullptr) refuse_argument(name);
    return *value;
  }
  template <class T>
  T get_or(std::string_view name, T fallback) {
    return has(name) ? get<T>(name) : std::move(fallback);
  }
  /// The first argument, whatever it is called.
  Traced self() { return tensor(op_->parameters.front().name); }
  Traced tensor(std::string_view name) { return (*builder_)[get<ValueId>(name)]; }
  std::optional<Traced> optional_tensor(std::string_view name);
  double number(std::string_view name);
  /// Makes the argument a non-negative dim of a tensor of that rank, and returns it.
  int64_t dim(std::string_view name, int64_t rank);

  /// Adds the call to the graph as a primitive with this result. An empty result becomes a constant instead, so that
  /// no backend has to make one.
  Traced keep(TensorType result);
  /// Adds the call to the graph as a composite. Its decomposition is its shape rule too. If that only passes
  /// on an input or gives a constant, there is no composite: so the last of a node's parts always makes its result.
  Traced keep_whole(const std::function<Traced()>& decomposition);
  /// Adds a primitive that Traits::may_have_parts. They are built only for a backend that is offered them.
  Traced keep(TensorType result, const std::function<Traced()>& parts);
  /// For a spelling: makes a call of the model fail unless every element of the condition is true.
  void require(Traced condition, std::string_view otherwise);

 private:
  friend class Builder;

  [[noreturn]] static void refuse_argument(std::string_view name);
  std::string key_with_types() const;

  Builder* builder_;
  const Operator* op_;
  std::vector<Argument> arguments_;
  bool wants_parts_;
  bool gave_parts_ = false;
};

Ints inverse_of(const Ints& permutation);

/// A 0-d tensor counts as having one dim, as in PyTorch.
int64_t wrap_dim(int64_t dim, int64_t rank);

/// A bool, int or float argument.
double number_of(const Argument& argument);

}  // namespace ferrule::core
