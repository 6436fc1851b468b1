// Lets a float32 kernel serve nodes of 16-bit floats and integer nodes too, by way of scratch memory.
#pragma once

#include <optional>
#include <vector>

#include "visitors.hpp"

namespace ferrule::cpu {

/// How the stored numbers of a tensor become float32 and back.
struct Conversion {
  DType dtype;
  std::optional<Quantization> quantization{};

  /// For an operand or the result of the node.
  static Conversion of(const Node& node, Value value);

  bool is_needed() const { return dtype != DType::kFloat32; }
  // These two convert `count` elements of the tensor from `first` on, on the calling thread.
  void read(const void* tensor, int64_t first, int64_t count, float* to) const;
  void write(const float* from, int64_t first, int64_t count, void* tensor) const;
};

using Operands = std::vector<std::optional<Value>>;

/// Supplies a step whose kernel finds these operands in its Call as float32, and writes the result so. Bools are left
/// as they are.
void run_on_floats(Visit& visit, const Node& node, const Operands& operands, const std::optional<Value>& result,
                   plugin::Kernel kernel, size_t scratch_size = 0);

/// A constant's numbers as float32, for as long as this lives.
class ConstantFloats {
 public:
  explicit ConstantFloats(Value constant);
  const float* data() const { return copy_.empty() ? own_ : copy_.data(); }

 private:
  const float* own_;
  std::vector<float> copy_;
};

}  // namespace ferrule::cpu
