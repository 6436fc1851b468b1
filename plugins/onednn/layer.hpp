// Makes a step of a convolution or a matrix product: activation(problem + bias + residual).
#pragma once

#include <optional>

#include "ferrule/plugin.hpp"
#include "primitive.hpp"

namespace ferrule::onednn {

struct Layer {
  Problem problem;
  plugin::Value input;
  plugin::Value weight;
  DimOrder weight_order;
  std::optional<plugin::Value> bias;
  DimOrder order;  ///< of the input, the residual and the result
};

/// Claims the node's epilogue and supplies the step. Declines if oneDNN has no fast kernel for it.
void run_layer(plugin::Visit& visit, const plugin::Node& node, const Layer& layer);
void run_integer_layer(plugin::Visit& visit, const plugin::Node& node, const Layer& layer);

}  // namespace ferrule::onednn
