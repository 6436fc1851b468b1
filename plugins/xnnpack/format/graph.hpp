// An XNNPACK graph in memory: what the visitors build, the payload holds and the executor defines.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferrule/dtype.hpp"
#include "xnnpack_generated.h"

namespace ferrule::xnnpack {

using wire::Kind;
using Ints = std::vector<int64_t>;
using TensorId = uint32_t;

inline constexpr TensorId kNoTensor = UINT32_MAX;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr size_t kHighestRank = 6;

// These have the library's values, which the format shares.
inline constexpr uint32_t kTransposeWeights = 0x1;
inline constexpr uint32_t kAlignCorners = 0x8;
inline constexpr uint32_t kKeepDims = 0x40;

/// Integers have scales: one, or one for each index of `dim`.
struct Type {
  DType dtype = DType::kFloat32;
  std::vector<float> scales{};
  int32_t zero_point = 0;
  std::optional<size_t> dim{};

  bool operator==(const Type&) const = default;
};

/// A constant has a key that names one of the host's, or its own data.
struct Tensor {
  Type type;
  Ints shape;
  std::string key{};
  std::span<const std::byte> data{};

  bool is_constant() const { return !key.empty() || !data.empty(); }
  size_t byte_count() const;
};

/// Each pair is height, then width.
struct Window {
  std::array<int64_t, 2> size{1, 1};
  std::array<int64_t, 2> stride{1, 1};
  std::array<int64_t, 2> dilation{1, 1};
  std::array<int64_t, 2> before{};
  std::array<int64_t, 2> after{};
  std::array<int64_t, 2> extra{};  ///< at the end of a transposed convolution's output
};

struct Operation {
  Kind kind = Kind::NONE;
  std::vector<TensorId> inputs;  ///< A layer's are its input, its filter and any bias.
  Window window{};
  int64_t groups = 1;
  Ints first{};   ///< a new shape or size, a permutation, an axis, where a slice starts, or the padding before
  Ints second{};  ///< a slice's sizes, or the padding after
  float number = 0;
  uint32_t flags = 0;
  float low = -kInfinity;
  float high = kInfinity;
  TensorId output = kNoTensor;
  uint32_t debug_handle = 0;
};

struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Operation> operations;  ///< in an order of execution
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

/// Which table holds a kind's fields.
enum class Layout : uint8_t {
  kUnused,
  kUnary,
  kUnaryWithNumber,
  kBinary,
  kFullyConnected,
  kRearrange,
  kResize,
  kPad,
  kSlice,
  kJoin,
  kPooling,
  kConvolution
};
Layout layout_of(Kind kind);

/// Throws unless the sizes are within the limits and the scales fit them.
void check_tensor(const Tensor& tensor);

/// Throws unless the inputs fit each other and the fields. The library trusts shapes, so this guards its memory.
Ints result_shape(const Graph& graph, const Operation& operation);

}  // namespace ferrule::xnnpack
