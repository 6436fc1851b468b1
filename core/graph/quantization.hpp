// Reads the quantize and dequantize nodes of a graph.
#pragma once

#include <optional>
#include <string_view>

#include "core/graph/operator.hpp"

namespace ferrule::core {

inline constexpr std::string_view kQuantize = "quantized_decomposed.quantize_per_tensor.default";
inline constexpr std::string_view kDequantize = "quantized_decomposed.dequantize_per_tensor.default";
inline constexpr std::string_view kDequantizePerChannel = "quantized_decomposed.dequantize_per_channel.default";
/// Maps each integer of a tensor through a table.
inline constexpr std::string_view kLookup = "ferrule.lookup.default";

/// A linear layer on integer weights, with a scale for each group.
inline constexpr std::string_view kQuantizedLinear = "ferrule.quantized_linear.default";
/// Makes two int8 of each byte, from its low four bits and then its high four, in two's complement.
inline constexpr std::string_view kUnpackInt4 = "ferrule.unpack_int4.default";

inline bool is_quantize(const Node& node) { return node.op->traits.quantizes; }
inline bool is_dequantize(const Node& node) { return node.op->traits.dequantizes; }

/// Of a quantize or dequantize between float32 and integers, if its scales are known and sound.
std::optional<Quantization> quantization_of(const Graph& graph, const Node& node);

/// Sets Value::quantization on the integers that are quantized to or dequantized from, and on their moved copies.
void label_quantized_values(Graph& graph);

/// Throws unless a backend can compute with it.
void check_quantization(const Quantization& quantization, const TensorType& type);

}  // namespace ferrule::core
