// The product of a float layer with its weights, which stay in 16 bits if they are.
#pragma once

#include <optional>

#include "kernels/simd/compressed/product.hpp"
#include "layer.hpp"

namespace ferrule::cpu {

/// What one core needs for it.
double cycles_of(const simd::Product& product, Value weight, const Settings& settings);

class Multiplication {
 public:
  /// `right` is the weight as [groups, columns, depth...].
  Multiplication(Visit& visit, const simd::Product& product, Value weight, const TensorView& right,
                 const Settings& settings);

  /// It uses the start of the call's scratch memory.
  size_t scratch_floats() const;
  void operator()(const Call& call, const float* left, const simd::Finish& finish, float* output) const;

 private:
  struct InFloat32 {
    Packed weights;
    simd::Multiplier multiplier;
  };
  struct In16Bits {
    const std::byte* weights;
    simd::CompressedMultiplier multiplier;
  };

  std::optional<InFloat32> wide_;
  std::optional<In16Bits> narrow_;
};

/// Packs a constant weight once. `source` gives it with its data; `name` tells apart all else that this depends on.
const std::byte* packed_compressed(plugin::Host host, Value weight, const simd::WeightLayout& layout,
                                   const std::string& name, const std::function<simd::WeightSource()>& source);

}  // namespace ferrule::cpu
