// A model at every shape that it allows: where importers end, and what a .frl stores of a model with free dims.
//
// It is the list of the model's calls, with all names resolved and all sizes parsed. The operators' rules branch on
// concrete sizes and drop calls that change nothing, so they have not run yet: specialize() replays the calls through
// them. For the same reason a call may still write to a tensor in place.
#pragma once

#include <string>
#include <vector>

#include "core/generic/size_expression.hpp"
#include "core/graph/operator.hpp"

namespace ferrule::core {

/// A place in GenericGraph::sizes.
enum class SizeId : uint32_t {};
using SizeIds = std::vector<SizeId>;

/// In a generic graph, a ValueId names one of these. The source's record of its type serves to check each rule.
struct GenericTensor {
  std::string name;
  DType dtype = DType::kFloat32;
  SizeIds shape{};
  SizeIds strides{};
  bool has_type = false;          ///< False for the 0-d tensors that stand for Python's numbers.
  bool is_complex = false;        ///< The rest then describes it as view_as_real shows it.
  bool has_size_readers = false;  ///< True if some size expression was taken from its shape.
  std::string problem{};          ///< why Ferrule cannot hold it, if so
};

/// An argument that is made of sizes. Its stand-in among the node's arguments is a bool, int, float or list.
struct SizedArgument {
  uint32_t position;
  SizeIds items;
};

/// Whether a node's results share memory with their bases. A .frl stores these codes.
enum class Sharing : uint8_t { kNever, kAlways, kIfViewable, kIfSameLayout };

struct GenericNode {
  const Operator* op = nullptr;  ///< null only if there is a problem
  std::vector<Argument> arguments{};
  std::vector<SizedArgument> sized_arguments{};
  ValueIds outputs{};  ///< with kNoValue for a result that is no tensor
  uint32_t debug_handle = 0;
  ValueId written = kNoValue;  ///< the tensor that an in-place operator stores its result in
  Sharing sharing = Sharing::kNever;
  ValueIds bases{};                ///< one for each output, or the last for all the rest
  bool wants_all_results = false;  ///< see Builder
  bool is_autocast = false;        ///< It may need casts that the source does not hold.
  bool takes_number = false;       ///< A 0-d operand stands for a Python number, which promotes less.
  bool goes_by_parts = false;      ///< It is called on the real and on the imaginary parts.
  std::string problem{};           ///< why it is not supported, if so
};

struct GenericInput {
  ValueId tensor;
  ValueId update = kNoValue;  ///< its new value, if the source names one instead of writing in place
  /// It is a Python integer, which callers pass as a 0-d int64. Its recorded and exported "shape" is [its value], so
  /// that bounds and conditions hold for it as for a free dim.
  bool is_number = false;
};

struct GenericWeight {
  ValueId tensor;
  std::string path;  ///< in the module
  Tensor contents;
  ValueId update = kNoValue;
};

struct SymbolRange {
  int64_t minimum = 0;
  int64_t maximum = INT64_MAX;
};

/// The graph is right only at shapes for which this is true, such as the test of a Python branch that the export took.
struct ShapeCondition {
  SizeId holds;
  std::string message;
};

struct GenericGraph {
  const GenericTensor& operator[](ValueId id) const { return tensors[index_of(id)]; }
  const SizeExpression& operator[](SizeId id) const { return sizes[static_cast<size_t>(id)]; }

  std::vector<SymbolRange> symbols;
  std::vector<SizeExpression> sizes;
  std::vector<ShapeCondition> conditions;
  Shapes exported_shapes;  ///< of the inputs. They need not meet the conditions.
  std::vector<GenericTensor> tensors;
  std::vector<GenericInput> inputs;
  std::vector<GenericWeight> weights;
  std::vector<GenericNode> nodes;
  ValueIds outputs;
  std::vector<Check> checks;
  Origins origins;  ///< The last is that of the outputs.
};

/// Throws if an id or a position is out of range, or a part is missing. What passes is safe to specialise.
void validate(const GenericGraph& graph);

}  // namespace ferrule::core
