// The graph at one set of shapes: pure, and in single-assignment form. Builder is the way to add nodes.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/data/tensor.hpp"
#include "ferrule/dim_order.hpp"
#include "ferrule/quantization.hpp"

namespace ferrule::core {

struct Operator;

enum class ValueId : uint32_t {};
/// Stands for None in a list of tensors, and for a result that Ferrule does not compute.
inline constexpr ValueId kNoValue{UINT32_MAX};
constexpr size_t index_of(ValueId id) { return static_cast<size_t>(id); }

using None = std::monostate;
using Ints = std::vector<int64_t>;
using Floats = std::vector<double>;
using ValueIds = std::vector<ValueId>;
/// The alternatives stand in the order of the ABI's FERRULE_ARGUMENT_* codes.
using Argument = std::variant<None, bool, int64_t, double, std::string, DType, Ints, Floats, ValueId, ValueIds>;

struct Value {
  std::string name;
  TensorType type;
  DimOrder order;                    ///< contiguous until placement assigns another
  std::optional<Buffer> constant{};  ///< in that order
  std::optional<Quantization> quantization{};

  /// True if that order would put every element where this value's own does.
  bool lies_in(const DimOrder& other) const { return order == other || same_layout(type.shape, order, other); }
};

struct SourceLine {
  std::string file;
  uint32_t number = 0;
  std::string code;
};

/// A node of the exported model. Its index is the debug handle of every node that comes from it.
struct Origin {
  std::string name;
  std::string target;
  std::string module_path;
  SourceLine line{};

  /// "conv2d_3 (features.2.conv)"
  std::string describe(const std::string& node_name) const;
};

/// A graph's origins, by debug handle. Copies share one list until either grows, as all of a model's shapes do.
class Origins {
 public:
  size_t size() const { return list_ ? list_->size() : 0; }
  const Origin& operator[](size_t debug_handle) const { return (*list_)[debug_handle]; }
  /// Returns its debug handle.
  uint32_t add(Origin origin);

 private:
  std::shared_ptr<std::vector<Origin>> list_;
};

struct Node {
  const Operator* op = nullptr;
  std::vector<Argument> arguments;  ///< one for each parameter of the operator
  ValueIds outputs;                 ///< at least one; the first one's name is the node's
  uint32_t debug_handle = 0;
  bool is_quantized = false;  ///< see FerruleNode.is_quantized; only in a lowering

  /// The tensor arguments in order, with repeats.
  ValueIds inputs() const;
  /// kNoValue if it has none.
  ValueId first_input() const;
  const Argument& argument(std::string_view name) const;
};

/// A buffer that the model changes: each call's `output` is the next call's `input`.
struct State {
  ValueId input;
  ValueId output;
  Buffer initial;
};

/// An input that the model writes to: when a call ends, the caller's tensor gets this value.
struct InputWrite {
  uint32_t input;  ///< its place among the inputs
  ValueId value;
};

/// One of the model's own assertions on a tensor's contents. A call in which it is false fails.
struct Check {
  ValueId condition;  ///< a 0-d bool
  std::string message;
};

/// Deques, so that references survive while a pass adds to the graph.
struct Graph {
  std::deque<Value> values;
  std::deque<Node> nodes;  ///< in an order of execution
  ValueIds inputs;
  ValueIds outputs;  ///< may repeat, and may be inputs or constants
  std::vector<State> states;
  std::vector<InputWrite> input_writes;
  std::vector<Check> checks;
  Origins origins;

  Value& operator[](ValueId id) { return values[index_of(id)]; }
  const Value& operator[](ValueId id) const { return values[index_of(id)]; }

  /// Throws if the shape or the graph is past the limits.
  ValueId add_value(std::string name, TensorType type);
  ValueId add_constant(std::string name, Tensor tensor);

  /// What must exist when a call ends: the outputs, then the new states and inputs, then the checks' conditions.
  ValueIds results() const;
  Shapes input_shapes() const;
  const std::string& name_of(const Node& node) const { return (*this)[node.outputs.front()].name; }
  /// "node conv2d_3 (features.2.conv)"
  std::string describe(const Node& node) const;
};

/// Throws if a tensor could never be held. Visitors make tables that grow with a tensor, so it must not reach them.
void check_tensors_fit(const Graph& graph);

/// Calls the function on each tensor argument. With a mutable node it may replace them.
template <class AnyNode, class Function>
void for_each_input(AnyNode& node, const Function& function) {
  for (auto& argument : node.arguments) {
    if (auto* value = std::get_if<ValueId>(&argument)) function(*value);
    if (auto* list = std::get_if<ValueIds>(&argument)) {
      for (auto& value : *list) function(value);
    }
  }
}

/// Calls the function on each of Graph::results(), which it may replace.
template <class Function>
void for_each_result(Graph& graph, const Function& function) {
  for (ValueId& output : graph.outputs) function(output);
  for (State& state : graph.states) function(state.output);
  for (InputWrite& write : graph.input_writes) function(write.value);
  for (Check& check : graph.checks) function(check.condition);
}

}  // namespace ferrule::core
