// One description for the nodes that cross between floats and integers with one scale.
#pragma once

#include <cmath>

#include "ferrule/plugin/node.hpp"

namespace ferrule::plugin {

inline constexpr const char* kQuantize = "quantized_decomposed.quantize_per_tensor.default";
inline constexpr const char* kDequantize = "quantized_decomposed.dequantize_per_tensor.default";

struct QuantizeNode {
  Value real;
  Value stored;
  Quantization quantization;
};

/// Declines all but float32 against integers of up to 16 bits, with a scale, zero point and range that fit them.
inline QuantizeNode quantize_node_of(const Node& node) {
  const bool quantizes = node.target() == kQuantize;
  const Value real = quantizes ? node.value("input") : node.output();
  const Value stored = quantizes ? node.output() : node.value("input");
  const DType dtype = stored.dtype();
  require(real.dtype() == DType::kFloat32 && size_of(dtype) <= 2,
          "it converts only between float32 and integers of up to 16 bits");
  const Quantization quantization{
      -1, {node.number("scale")}, {node.integer("zero_point")}, node.integer("quant_min"), node.integer("quant_max")};
  const auto fits = [&](int64_t number) { return number >= lowest_of(dtype) && number <= highest_of(dtype); };
  require(quantization.scale() > 0 && std::isnormal(static_cast<float>(quantization.scale())) &&
              fits(quantization.zero_point()) && fits(quantization.minimum) && fits(quantization.maximum) &&
              quantization.minimum <= quantization.maximum,
          "the scale, zero point or range does not fit ", name_of(dtype));
  return {real, stored, quantization};
}

}  // namespace ferrule::plugin
