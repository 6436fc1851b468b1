// Views of the host's values and nodes. They are valid only during the call that brought them: a kernel must capture
// what it needs from them, never the views themselves.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/dim_order.hpp"
#include "ferrule/dtype.hpp"
#include "ferrule/plugin.h"
#include "ferrule/plugin/status.hpp"
#include "ferrule/quantization.hpp"

namespace ferrule::plugin {

class Value {
 public:
  explicit Value(const FerruleValue* value) : value_(value) {}

  uint32_t id() const { return value_->id; }
  std::string_view name() const { return value_->name; }
  DType dtype() const { return static_cast<DType>(value_->dtype); }
  size_t rank() const { return value_->rank; }
  std::vector<int64_t> shape() const { return {value_->shape, value_->shape + rank()}; }
  /// A negative dim counts from the end.
  int64_t size(int64_t dim) const { return value_->shape[dim < 0 ? dim + value_->rank : dim]; }
  int64_t element_count() const { return value_->element_count; }
  size_t byte_count() const { return static_cast<size_t>(element_count()) * size_of(dtype()); }
  DimOrder order() const { return {value_->order, value_->order + rank()}; }
  bool is_constant() const { return value_->constant != nullptr; }

  bool is_quantized() const { return value_->quantization != nullptr; }
  Quantization quantization() const {
    if (!is_quantized()) throw Error(concatenate(name(), " is not quantized"));
    const FerruleQuantization& abi = *value_->quantization;
    return {abi.axis,
            {abi.scales, abi.scales + abi.count},
            {abi.zero_points, abi.zero_points + abi.count},
            abi.minimum,
            abi.maximum};
  }

  /// Outlives this view: see FerruleValue.constant.
  template <class T>
  const T* constant() const {
    return static_cast<const T*>(value_->constant);
  }

  const FerruleValue* abi() const { return value_; }

  friend bool operator==(Value left, Value right) { return left.id() == right.id(); }

 private:
  const FerruleValue* value_;
};

inline std::vector<Value> values_of(const FerruleValue* const* values, size_t count) {
  return {values, values + count};
}

/// Arguments are read by their ATen names. Asking for the wrong name or kind is an error, not a decline.
class Node {
 public:
  explicit Node(const FerruleNode* node) : node_(node) {}

  std::string_view target() const { return node_->target; }
  std::string_view name() const { return node_->name; }
  uint32_t debug_handle() const { return node_->debug_handle; }
  DType dtype() const { return static_cast<DType>(node_->dtype); }
  /// Whether this is an integer node: see FerruleNode.is_quantized.
  bool is_quantized() const { return node_->is_quantized != 0; }
  Value output(size_t index = 0) const { return Value(node_->outputs[index]); }
  std::span<const FerruleArgument* const> arguments() const { return {node_->arguments, node_->argument_count}; }

  const FerruleArgument& argument(std::string_view name) const {
    for (const FerruleArgument* argument : arguments()) {
      if (argument->name == name) return *argument;
    }
    std::string names;
    for (const FerruleArgument* argument : arguments()) names.append(names.empty() ? "" : ", ").append(argument->name);
    throw Error(concatenate(target(), " has no argument called ", name, "; it has ", names));
  }

  /// False if an optional argument is None.
  bool has(std::string_view name) const { return argument(name).kind != FERRULE_ARGUMENT_NONE; }

  Value value(std::string_view name) const { return Value(typed(name, FERRULE_ARGUMENT_TENSOR).value); }
  std::optional<Value> optional_value(std::string_view name) const {
    return has(name) ? std::optional(value(name)) : std::nullopt;
  }
  std::vector<Value> values(std::string_view name) const {
    const FerruleArgument& list = typed(name, FERRULE_ARGUMENT_TENSORS);
    return values_of(list.values, list.count);
  }

  bool flag(std::string_view name) const { return typed(name, FERRULE_ARGUMENT_BOOL).integer != 0; }
  int64_t integer(std::string_view name) const { return typed(name, FERRULE_ARGUMENT_INT).integer; }
  std::string_view text(std::string_view name) const { return typed(name, FERRULE_ARGUMENT_STRING).text; }
  std::vector<int64_t> integers(std::string_view name) const {
    const FerruleArgument& list = typed(name, FERRULE_ARGUMENT_INTS);
    return {list.integers, list.integers + list.count};
  }

  /// A float, an int or a bool, as a T.
  template <class T = double>
  T number(std::string_view name) const {
    const FerruleArgument& found = argument(name);
    if (found.kind == FERRULE_ARGUMENT_INT || found.kind == FERRULE_ARGUMENT_BOOL) return convert<T>(found.integer);
    return convert<T>(typed(name, FERRULE_ARGUMENT_FLOAT).real);
  }

  template <class T>
  T number_or(std::string_view name, T fallback) const {
    return has(name) ? number<T>(name) : fallback;
  }

  const FerruleNode* abi() const { return node_; }

 private:
  const FerruleArgument& typed(std::string_view name, int32_t kind) const {
    const FerruleArgument& found = argument(name);
    if (found.kind == kind) return found;
    throw Error(
        concatenate("argument ", name, " of ", target(), " is ", kind_name(found.kind), ", not ", kind_name(kind)));
  }

  static const char* kind_name(int32_t kind) {
    constexpr std::array kNames{"None",         "a bool",   "an int",    "a float",  "a str",
                                "a ScalarType", "an int[]", "a float[]", "a Tensor", "a Tensor[]"};
    return kind >= 0 && kind < std::ssize(kNames) ? kNames[static_cast<size_t>(kind)] : "of a newer kind";
  }

  const FerruleNode* node_;
};

}  // namespace ferrule::plugin
