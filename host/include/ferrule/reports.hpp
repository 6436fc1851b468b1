// What Ferrule tells an application about plugins and programs. Names and reasons come from models and plugins, so
// treat them as untrusted text.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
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
  bool has_device_memory = false;
};

/// An operator that a visitor can be offered, with its arguments as the visitor sees them.
struct OperatorSignature {
  struct Argument {
    std::string name;
    std::string type;  ///< as in ATen: "Tensor", "int[]", "Scalar?"
  };

  std::string target;
  std::vector<Argument> arguments;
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
  /// Of an output, the dims that depend on data. Their sizes in `shape` are only examples.
  std::vector<FreeDim> free_dims{};
  bool is_written = false;  ///< whether it is an input that the model writes to
  bool is_complex = false;  ///< Its last dim then holds the real and the imaginary part.
};

/// How a program's calls have fared with their input shapes, and what it keeps for those that were not lowered ahead.
struct ShapeCacheInfo {
  uint64_t hits = 0;        ///< calls whose shapes were ready
  uint64_t misses = 0;      ///< calls whose shapes had to be lowered
  uint64_t evictions = 0;   ///< sets of shapes that were dropped to make room
  double hit_seconds = 0;   ///< spent on finding what was ready, over all hits
  double miss_seconds = 0;  ///< spent on lowering and loading, over all misses
  size_t shapes = 0;        ///< the sets of shapes that it keeps now
  size_t bytes = 0;         ///< an estimate of their memory
  size_t byte_limit = 0;
};

struct Decline {
  std::string backend;
  std::string reason;
};

/// A copy between the host and a backend's device, which each call makes unless the caller's tensor is there already.
struct Transfer {
  TensorInfo tensor;
  std::string backend;
  bool is_upload = false;
  size_t bytes = 0;
};

/// What this process has asked of a device so far, weights included.
struct DeviceCounters {
  uint64_t uploads = 0;
  uint64_t uploaded_bytes = 0;
  uint64_t downloads = 0;
  uint64_t downloaded_bytes = 0;
  uint64_t copies = 0;  ///< within the device
  uint64_t waits = 0;
};

struct NodeInfo {
  std::string name;
  std::string target;
  std::string module_path;
  std::string source_name;  ///< of the exported node that this one comes from
  std::string source_target;
  std::string source_file;  ///< without its folders; empty if the export has no stack traces
  uint32_t source_line = 0;
  std::string source_code;
  TensorInfo output;
  std::string backend;
  size_t partition = 0;
  size_t step = 0;                  ///< Nodes that a backend fused have the same one.
  std::vector<size_t> producers{};  ///< the places, in the same list, of the nodes whose results it reads
  std::vector<Decline> declined{};
  double operations = 0;              ///< of arithmetic, by the operator's definition; a multiply-add counts as two
  std::vector<Transfer> transfers{};  ///< of what it is the first to need in another memory, or returns from a device
};

/// One call of an executor: a step, or a whole partition of a graph backend. A transfer is shown as a step of one node,
/// whose target is "upload" or "download".
struct StepProfile {
  std::vector<NodeInfo> nodes;
  std::vector<double> starts;        ///< for each call, in seconds since the first began
  std::vector<double> durations;     ///< likewise
  std::vector<StepProfile> parts{};  ///< of a partition, as far as its backend has timed them
};

/// How far a tensor is from the reference backend's. A quantized one is measured in its integers.
struct Difference {
  double largest_error = 0;         ///< infinite where only one of the two is finite
  std::vector<int64_t> position{};  ///< of that error
  double actual = 0;                ///< there
  double expected = 0;
  double snr = std::numeric_limits<double>::infinity();  ///< the signal-to-noise ratio in dB
};

struct Departure {
  enum class Cause : uint8_t {
    kWrongResult,
    kChangesInput,   ///< The difference is that of the input.
    kOnlyTogether,   ///< Each node is right alone. The difference is from what they give alone.
    kDeclaredLimit,  ///< The outputs are off, and the backend overflows float16 or loses a NaN here, as it declares.
    kRounding,       ///< The outputs are off, though every node is within its tolerance. This is the noisiest.
  };

  Cause cause = Cause::kWrongResult;
  NodeInfo node;
  std::vector<NodeInfo> run_with;  ///< the nodes before it that it was run together with
  Difference difference;
  bool is_reproduced = false;  ///< whether a reproducer was written, and departs too
};

struct Verification {
  bool has_passed = false;
  size_t checked_nodes = 0;    ///< up to the departure, and not counting those on the reference backend
  size_t unchecked_nodes = 0;  ///< custom operators, and nodes that their backend does not take on their own
  std::optional<Departure> departure{};
  std::vector<Difference> outputs{};  ///< against the whole model on the reference backend
};

}  // namespace ferrule
