// What Ferrule tells an application about plugins and programs. Names and reasons come from models and plugins, so
// treat them as untrusted text.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "ferrule/dtype.hpp"

namespace ferrule {

struct OperatorInfo {
  std::string target;
  std::vector<DType> dtypes;
  std::vector<DType> quantized_dtypes;  ///< those in which it takes integer nodes
};

struct OptionInfo {
  std::string key;
  std::string default_value;
  std::string help;
  bool is_compile_time = true;
};

enum class Execution : uint8_t { kNative, kEmulated, kElsewhere };

struct PluginInfo {
  std::string name;
  std::string version;
  std::filesystem::path path;
  std::string device;
  Execution execution = Execution::kNative;
  DType precision = DType::kFloat32;  ///< what float32 is computed in
  bool propagates_nan = false;
  bool is_graph_backend = false;
  int32_t priority = 0;
  std::vector<OperatorInfo> operators;
  std::vector<OptionInfo> options;
};

struct PluginFailure {
  std::filesystem::path path;
  std::string reason;
  bool is_shadowed = false;  ///< It is sound, but an earlier plugin has its name.
};

/// A dim of an input that the export left free.
struct FreeDim {
  size_t dim = 0;
  int64_t minimum = 0;
  int64_t maximum = INT64_MAX;
};

struct TensorInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  std::vector<FreeDim> free_dims{};  ///< only of an input
  bool is_written = false;           ///< whether it is an input that the model writes to
};

struct Decline {
  std::string backend;
  std::string reason;
};

struct NodeInfo {
  std::string name;
  std::string target;
  std::string module_path;
  std::string source_name;  ///< of the exported node that this one comes from
  std::string source_target;
  TensorInfo output;
  std::string backend;
  size_t partition = 0;
  size_t step = 0;  ///< Nodes that a backend fused have the same one.
  std::vector<Decline> declined;
  double operations = 0;  ///< of arithmetic, by the operator's definition; a multiply-add counts as two
};

/// One call of an executor: a step, or a whole partition of a graph backend.
struct StepProfile {
  std::vector<NodeInfo> nodes;
  std::vector<double> starts;     ///< for each call, in seconds since the first began
  std::vector<double> durations;  ///< likewise
};

}  // namespace ferrule
