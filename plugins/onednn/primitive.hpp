// Builds one oneDNN primitive into a step. All differences between oneDNN 2 and 3 are kept in this file's source.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <vector>

#include "ferrule/plugin.hpp"

namespace ferrule::onednn {

using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;

/// Float32, with these strides.
Layout strided(const Dims& shape, const Dims& strides);
Layout dense(const Dims& shape, const DimOrder& order);

/// A tensor argument, and how oneDNN should see its buffer.
struct Operand {
  plugin::Value value;
  size_t input_index;
  Layout layout;
};

struct Window {
  Dims strides;
  Dims gaps;  ///< oneDNN's dilation, which is PyTorch's less one
  Dims padding_before;
  Dims padding_after;
};

/// output = activation(layer(input, weight) + bias + residual)
struct Layer {
  enum class Kind : uint8_t { kConvolution, kTransposedConvolution, kMatrixProduct };

  Kind kind;
  Operand input;
  Operand weight;
  Layout output;
  Window window{};
};

/// Claims the residual add and the activation behind the node.
plugin::Epilogue claim_fusable(plugin::Visit& visit, const plugin::Node& node);

/// Supplies the step, with its result in `order`. Declines if oneDNN has no fast kernel for it.
void run_layer(plugin::Visit& visit, const plugin::Epilogue& epilogue, const Layer& layer,
               const std::optional<plugin::Value>& bias, const DimOrder& order);

}  // namespace ferrule::onednn
