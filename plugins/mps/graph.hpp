// The payload in memory, and all the decoding and checking that the two executors share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ferrule/plugin.hpp"
#include "mps_generated.h"

namespace ferrule::mps {

using Graph = wire::GraphT;
using Tensor = wire::TensorT;
using Operation = wire::NodeT;
using wire::Kind;
using Ints = std::vector<int64_t>;
using TensorId = uint32_t;

inline constexpr float kLargestHalf = 65504;
inline constexpr float kSmallestNormalHalf = 0x1p-14F;
inline constexpr uint32_t kPayloadVersion = 1;
inline constexpr DTypeSet kMpsFloats{DType::kFloat16, DType::kFloat32};
inline constexpr DTypeSet kMpsNumbers = kMpsFloats | DTypeSet{DType::kInt32};
inline constexpr DTypeSet kMpsDTypes = kMpsNumbers | DTypeSet{DType::kBool, DType::kUInt8, DType::kInt8, DType::kInt16};

inline DType dtype_of(const Tensor& tensor) { return static_cast<DType>(tensor.type); }
int64_t element_count(std::span<const int64_t> shape);
inline size_t byte_count(const Tensor& tensor) {
  return static_cast<size_t>(element_count(tensor.shape)) * size_of(dtype_of(tensor));
}

/// These two throw the rule that is broken. The visitors check by them too.
void check_tensor(const Tensor& tensor);
void check_operation(const Graph& graph, const Operation& operation);
/// For a node that has passed those: throws if only the portable executor can be trusted with it.
void check_known_faults(const Graph& graph, const Operation& operation);
inline bool is_before_last_four(int64_t dim, const Ints& shape) { return dim + 4 < std::ssize(shape); }

std::vector<std::byte> write_payload(const Graph& graph);

/// A checked graph that fits its partition.
struct LoadedGraph {
  LoadedGraph(plugin::Host host, const plugin::Partition& partition, const plugin::Payload& payload);

  Graph graph;
  /// For each tensor, its elements in its own type if it is a constant, and otherwise null. They last as long as this
  /// object and the partition's constants.
  std::vector<const void*> constants;
};

/// The same graph with every constant in the payload.
std::vector<std::byte> write_self_contained(LoadedGraph loaded);

}  // namespace ferrule::mps
