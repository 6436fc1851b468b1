// A generic graph in the making, with the ids that the export's names and texts have in it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "core/formats/pt2/exported_program.hpp"
#include "core/generic/generic_graph.hpp"

namespace ferrule::core {

class Translation {
 public:
  /// A number that `item` took out of a tensor, or one computed from such. The graph holds it as a 0-d tensor.
  struct Number {
    ValueId tensor;
    DType dtype;
  };

  explicit Translation(const ExportedProgram& exported) : program(exported) {}

  /// The empty name is kNoValue.
  ValueId tensor(const std::string& name);
  /// The index of a symbol.
  size_t symbol(std::string_view name);
  SizeId size(const Symbolic& number);
  SizeId size(SizeExpression expression);
  /// Call it when the inputs have their tensors, and nothing else has.
  void end_inputs() { input_symbols_ = graph.symbols.size(); }
  /// False if it depends on a symbol that no input's shape gives, which stands for a tensor's contents.
  bool follows_from_shapes(SizeId size) const;
  /// For a condition that cannot be evaluated, which the message names.
  void allow_only_exported_shapes(std::string_view message);

  /// A symbol that the export does not have, as a size.
  SizeId new_symbol();
  ValueId new_tensor(GenericTensor tensor);
  /// Appends a node that gives the symbol the tensor's one element.
  void measure(ValueId tensor, uint32_t symbol, uint32_t debug_handle);

  /// Null unless the argument is one.
  const Number* number_in(const ExportedArgument& argument) const;
  bool reads_number(const ExportedNode& node) const;
  /// Throws if the argument is of a kind that is not supported.
  void set_argument(GenericNode& node, size_t position, const ExportedArgument& argument);

  const ExportedProgram& program;
  GenericGraph graph;
  std::unordered_map<std::string, Number> numbers;
  int open_blocks = 0;
  /// Counts for which the export assumes at least 2 only because their operator gave it no bounds.
  std::set<uint32_t> unbounded_counts;

 private:
  std::unordered_map<std::string, ValueId> tensors_;
  std::map<std::string, size_t, std::less<>> symbols_;
  std::unordered_map<std::string, SizeId> expressions_;
  std::unordered_map<uint64_t, SizeId> fixed_sizes_;  ///< by their bits
  size_t input_symbols_ = 0;
  bool is_held_to_exported_shapes_ = false;
};

}  // namespace ferrule::core
