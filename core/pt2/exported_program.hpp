// What the JSON files of a .pt2 archive say, before any of it is interpreted.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "core/graph.hpp"

namespace ferrule::core {

/// A tensor as PyTorch recorded it. A symbolic size has its value in the export's own example.
struct RecordedTensor {
  TensorType type;
  Ints strides;
  int64_t storage_offset = 0;
  bool is_dynamic = false;
  std::string problem;  ///< why Ferrule cannot hold it, if so
};

struct TensorName {
  std::string name;
};
using TensorNames = std::vector<std::string>;  ///< An empty name is None.
struct UnsupportedArgument {
  std::string problem;
};
using ExportedArgument = std::variant<Argument, TensorName, TensorNames, UnsupportedArgument>;

struct ExportedNode {
  Origin origin;
  std::map<std::string, ExportedArgument> arguments;
  TensorNames outputs;
};

struct ExportedProgram {
  TensorNames inputs;
  std::map<std::string, std::string> weights;  ///< from a name in the graph to a path in the module
  std::vector<ExportedNode> nodes;
  TensorNames outputs;
  std::map<std::string, std::string> buffer_updates;  ///< the new value of each buffer path, in a decomposed graph
  std::unordered_map<std::string, RecordedTensor> tensors;
};

struct StoredWeight {
  std::string file;
  RecordedTensor tensor;
};

ExportedProgram parse_exported_program(std::string_view json);

/// Reads the index of a weights or constants folder. The keys are paths in the module.
std::map<std::string, StoredWeight> parse_weight_index(std::string_view json);

}  // namespace ferrule::core
