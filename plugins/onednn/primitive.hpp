// Builds one oneDNN primitive into a step. All differences between oneDNN 2 and 3 are kept in this file's source.
#pragma once

#include <functional>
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
/// Gives the chain's result in `order`, takes any residual likewise, and returns that one's index in the Call.
std::optional<size_t> take_residual(plugin::Visit& visit, const plugin::Epilogue& epilogue, const DimOrder& order);

/// Supplies the step, with its result in `order`. Declines if oneDNN has no fast kernel for it.
void run_layer(plugin::Visit& visit, const plugin::Epilogue& epilogue, const Layer& layer,
               const std::optional<plugin::Value>& bias, const DimOrder& order);

/// A batch of matrix products, made one at a time, whose right sides are derived from a constant and packed once.
class PackedProducts {
 public:
  /// For one runner. `left` is [rows, depth] and `result` [rows, columns].
  using Multiplier = std::function<void(int64_t index, const float* left, float* result, void* scratch)>;

  /// `derive` returns [batch, columns, depth], and `derivation` names it in the host's cache.
  PackedProducts(plugin::Host host, plugin::MatrixProduct::Sizes sizes, plugin::Value constant,
                 const std::string& derivation, std::vector<float> (*derive)(plugin::Value));

  size_t scratch_size() const { return description_.scratchpad_desc().get_size(); }
  Multiplier make_multiplier() const;

 private:
  plugin::Host host_;
  dnnl::primitive_desc description_;
  dnnl::primitive primitive_;
  const std::byte* packed_ = nullptr;
};

}  // namespace ferrule::onednn
