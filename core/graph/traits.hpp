// What an operator is, beyond its parameters and its rule. Traits stand on the operator's row, and passes ask for them
// instead of keeping lists of names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace ferrule::core {

/// Whether PyTorch's result shares memory with the first argument, which matters once either is written to.
enum class Aliasing : uint8_t {
  kNever,
  kAlways,
  kIfViewable,   ///< as reshape
  kIfUnchanged,  ///< as contiguous: when it has nothing to do
  kIfNotSummed,  ///< as einsum: when it only rearranges its one operand
};

/// How an operator that does no arithmetic moves its elements.
enum class Movement : uint8_t {
  kNone,
  kRearranges,  ///< A view of its only tensor: strides alone could say where each element comes from.
  kPicks,       ///< Each element of the result is one of the first argument's.
  kJoins,       ///< The elements come from several tensors, or from one and a number.
};

/// Where the operands of a convolution or matrix product stand among its arguments.
struct Product {
  size_t input;
  size_t weight;
  std::optional<size_t> bias{};
  std::optional<int32_t> output_axis{};  ///< of the weight; none if it has a batch, and so no output channels
};

struct Traits {
  Aliasing aliasing = Aliasing::kNever;
  Movement movement = Movement::kNone;
  bool is_elementwise = false;
  std::optional<size_t> indices{};  ///< the position of an argument that indexes the first, in int32 or int64
  bool gives_indices = false;       ///< in the dtype that its argument `index_dtype` names
  bool quantizes = false;
  bool dequantizes = false;
  std::optional<Product> product{};
  bool is_attention = false;
  bool is_opaque = false;  ///< It stands for a payload from another compiler, so no backend can be offered it.
  /// The argument that gives the size of its result. Where the export leaves that to the data, the operator is called
  /// twice. Without the size, it returns that as a 0-d tensor, and then what it has found, for its argument `found`.
  const char* count = nullptr;
  bool may_have_parts = false;  ///< For a primitive: it has a decomposition, if a costlier one, at some sizes.
  bool is_random = false;       ///< Its argument `state` is the model's kRandomState.
  uint32_t opset = 1;           ///< the operator set in which it first appeared
};

}  // namespace ferrule::core
