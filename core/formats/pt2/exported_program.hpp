// What the JSON files of a .pt2 archive say, before any of it is interpreted.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "core/generic/generic_graph.hpp"
#include "core/graph/schema.hpp"

namespace ferrule::core {

/// A number that may depend on the inputs' shapes, or on a tensor's contents.
struct Symbolic {
  double example = 0;        ///< in the export's own call
  std::string expression{};  ///< empty if the number is fixed
  std::string name{};        ///< of the node that computes it
};

/// Throws if one of the numbers is not fixed.
Ints fixed_integers(const std::vector<Symbolic>& numbers);

/// A tensor as PyTorch recorded it.
struct RecordedTensor {
  DType dtype = DType::kFloat32;
  std::vector<Symbolic> shape;
  std::vector<Symbolic> strides;
  Symbolic storage_offset;
  bool is_complex = false;  ///< The rest then describes it as view_as_real shows it.
  bool is_on_cpu = true;
  std::string problem;  ///< why Ferrule cannot hold it, if so

  /// Of a weight. Throws the problem, if there is one.
  TensorType fixed_type() const;
};

struct TensorName {
  std::string name;
};
using TensorNames = std::vector<std::string>;  ///< An empty name is None.
struct SymbolicArgument {
  Parameter::Type type;  ///< a bool, an int, a float, or a list of ints or floats
  std::vector<Symbolic> items;
};
struct UnsupportedArgument {
  std::string problem;
};
using ExportedArgument = std::variant<Argument, TensorName, TensorNames, SymbolicArgument, UnsupportedArgument>;

/// Those of a tensor or a list of tensors. Anything else has none.
TensorNames names_in(const ExportedArgument& argument);

struct ExportedNode {
  /// At least one. Throws if the argument is no tensor, nor a list of them.
  TensorNames tensor_names(const std::string& parameter) const;

  Origin origin;
  std::map<std::string, ExportedArgument> arguments;
  TensorNames outputs;
  std::string number_output{};  ///< the name of its result, if that is no tensor
  bool is_autocast = false;
  ExportedArgument number{};  ///< the record of that result
};

/// How the module was called, and what it returned. The specs are PyTorch's trees, whose leaves the lists hold.
struct RecordedCall {
  std::vector<std::string> names;
  std::string input_spec;
  std::string output_spec;
  std::vector<ExportedArgument> inputs;
  std::vector<ExportedArgument> outputs;
  std::map<std::string, std::vector<std::string>> tuple_fields;  ///< by the name of a named tuple's class
};

struct ExportedProgram {
  RecordedCall call;
  TensorNames inputs;
  std::set<std::string> number_inputs;         ///< those of them that are Python integers
  std::map<std::string, std::string> weights;  ///< from a name in the graph to a path in the module
  std::vector<ExportedNode> nodes;             ///< with those of all blocks in their place
  TensorNames outputs;
  std::map<std::string, size_t>
      number_outputs;  ///< The place among them of each Python number; see add_number_outputs.
  /// In a decomposed graph, the new value of each changed buffer, by path, and of each changed input.
  std::map<std::string, std::string> buffer_updates;
  std::map<std::string, std::string> input_updates;
  std::unordered_map<std::string, RecordedTensor> tensors;
  std::map<std::string, SymbolRange> ranges;
  std::vector<std::string> guards;  ///< conditions on the inputs' shapes, in Python

  /// Throws if there is no record.
  const RecordedTensor& tensor(const std::string& name) const;
};

struct StoredWeight {
  std::string file;
  RecordedTensor tensor;
  bool is_pickled = false;  ///< It is a tensor subclass or a custom object, and has no record.
};

ExportedProgram parse_exported_program(std::string_view json);

/// Reads the index of a weights or constants folder. The keys are paths in the module.
std::map<std::string, StoredWeight> parse_weight_index(std::string_view json);

}  // namespace ferrule::core
