// What a visitor builds its step with: operands, and the kernels that run on them in turn.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "ferrule/plugin.hpp"
#include "kernels/simd/strided_loop.hpp"
#include "recording.hpp"

namespace ferrule::vulkan {

using kernels::TensorView;
using kernels::simd::divide_up;
using plugin::Node;
using plugin::require;
using plugin::Value;

inline constexpr int64_t kLanes = 128;  ///< of a workgroup

/// How many lanes share so many elements, four to a lane: a power of two, and at most a workgroup.
inline int64_t team_for(int64_t elements) {
  return std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(divide_up(elements, 4)))), kLanes);
}

struct Settings {
  Gpu* gpu;
  bool halves_weights;  ///< vulkan.precision=fp16
};

/// A tensor as a kernel is given it.
struct Operand {
  enum class Home : uint8_t { kAbsent, kInput, kOutput, kScratch, kPacked };

  /// Only so many bytes from this offset on, which must be a multiple of 256.
  Operand piece(size_t start, size_t size) const {
    Operand part = *this;
    part.offset += start;
    part.bytes = size;
    return part;
  }
  Operand with(const TensorView& other) const {
    Operand viewed = *this;
    viewed.view = other;
    return viewed;
  }

  Home home = Home::kAbsent;
  TensorView view{};
  size_t bytes = 0;
  size_t index = 0;  ///< in the call
  size_t offset = 0;
  plugin::DeviceRegion packed{};
  bool holds_nibbles = false;
};

/// For a kernel that only moves elements: dtypes of one size then share its pipeline.
Operand as_bits(Operand operand);

/// A kernel's uniform block, in the layout std140. Declines the node if a number does not fit 32 bits.
class Parameters {
 public:
  /// Each call adds so many fields of type int.
  Parameters& ints(std::initializer_list<int64_t> numbers);
  Parameters& floats(std::initializer_list<float> numbers);
  /// An ivec4, whose missing numbers are zero.
  Parameters& vector(std::span<const int64_t> numbers);
  Parameters& vector(std::initializer_list<int64_t> numbers) { return vector({numbers.begin(), numbers.size()}); }
  /// An int64_t or a uvec2.
  Parameters& wide(int64_t number);
  /// A `Walk` over views of one shape: the result's, and those of up to four inputs.
  Parameters& walk(const TensorView& result, std::span<const TensorView> inputs);
  /// Pads to so many words, as a vector or a struct needs.
  Parameters& align(size_t words);

  const std::vector<uint32_t>& words() const { return words_; }

 private:
  std::vector<uint32_t> words_;
};

struct Kernel {
  std::span<const uint32_t> shader;
  std::vector<uint32_t> constants{};  ///< from the id 8 on
  std::vector<Operand> inputs;        ///< by slot
  Operand result;
  Parameters parameters;
  int64_t groups;
  int64_t loop_turns = 0;  ///< about how many one lane makes in all
};

class Step {
 public:
  Step(plugin::Visit& visit, const Node& node, const Settings& settings)
      : visit_(&visit), settings_(settings), debug_handle_(node.debug_handle()) {}

  plugin::Visit& visit() const { return *visit_; }
  size_t binding_range() const { return settings_.gpu->binding_range(); }
  /// How many rows of this size each piece of a tensor has that is larger than that.
  int64_t rows_in_a_piece(int64_t row_bytes) const;

  Operand take(Value value, const DimOrder& order);
  /// As it lies.
  Operand take(Value value) { return take(value, value.order()); }
  /// In C order.
  Operand take_optional(const std::optional<Value>& value) {
    return value ? take(*value, contiguous_order(value->rank())) : Operand{};
  }
  /// A layer's weight, which is kept in float16 if that was asked for and its numbers fit.
  Operand take_weight(Value value, const DimOrder& order);
  Operand give(Value value, const DimOrder& order);
  /// In C order.
  Operand scratch(DType dtype, const std::vector<int64_t>& shape);

  /// Declines the node if the kernel would break one of the device's limits.
  void add(const Kernel& kernel);
  /// Copies between two views of one shape. With no source, it fills the second with the bits.
  void add_copy(const Operand& from, const Operand& to, int64_t filler = 0);
  /// Copies all bytes, unless the host has given the two one buffer.
  void add_copy_unless_shared(const Operand& from, const Operand& to);

  /// Hands the step to the host.
  void finish();

 private:
  struct Action {
    std::optional<Dispatch> dispatch;  ///< none for a plain copy
    uint64_t serial = 0;
    std::array<Operand, kResultSlot + 1> operands;
  };

  plugin::Visit* visit_;
  Settings settings_;
  uint32_t debug_handle_;
  std::vector<Action> actions_;
  std::set<uint32_t> taken_;  ///< as they are
  std::set<uint32_t> halved_;
  size_t scratch_size_ = 0;
};

}  // namespace ferrule::vulkan
