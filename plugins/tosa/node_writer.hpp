// What a visitor writes a node with: it takes and gives the host's values as terms, in the dim orders that it chooses.
#pragma once

#include <vector>

#include "term.hpp"

namespace ferrule::tosa {

using plugin::Node;
using plugin::require;

class NodeWriter {
 public:
  explicit NodeWriter(Builder& builder) : builder_(&builder) {}

  Builder& builder() const { return *builder_; }

  /// The term's dims are the value's in that order.
  Term take(Value value, const DimOrder& order);
  Term take(Value value) { return take(value, contiguous_order(value.rank())); }
  /// For an operand of a result with this order: with size 1 in the dims that it lacks.
  Term take_broadcast(Value value, const DimOrder& order);

  /// The term may have any shape with the right elements in the right order.
  void give(Value value, const DimOrder& order, Term term);
  void give(Value value, Term term) { give(value, contiguous_order(value.rank()), term); }

 private:
  Builder* builder_;
};

/// TOSA has no uint8, so inside the graph such a number is stored as int8, less this offset.
inline int64_t offset_of(DType dtype) { return dtype == DType::kUInt8 ? 128 : 0; }

/// One row of the table of visitors.
struct Row {
  std::vector<std::string_view> targets;
  void (*visit)(NodeWriter& tosa, const Node& node);
  Op main_op;       ///< A target that lacks this operator in a dtype does not declare the row in it.
  DTypeSet dtypes;  ///< on a target that has everything
  bool has_integer_nodes = false;
  Op main_op_for_int16 = main_op;
};

inline constexpr DTypeSet kTosaFloats{DType::kFloat16, DType::kBFloat16, DType::kFloat32};
inline constexpr DTypeSet kNarrowIntegers{DType::kUInt8, DType::kInt8, DType::kInt16};
inline constexpr DTypeSet kWideNumbers = kTosaFloats | DTypeSet{DType::kInt32};
inline constexpr DTypeSet kTosaNumbers = kWideNumbers | kNarrowIntegers;
inline constexpr DTypeSet kTosaDTypes = kTosaNumbers | DTypeSet{DType::kBool};

std::vector<Row> activation_visitors();
std::vector<Row> arithmetic_visitors();
std::vector<Row> convolution_visitors();
std::vector<Row> logic_visitors();
std::vector<Row> movement_visitors();
std::vector<Row> pooling_visitors();
std::vector<Row> reduction_visitors();
std::vector<Row> resize_visitors();

}  // namespace ferrule::tosa
