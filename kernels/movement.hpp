// Every operator that only moves elements comes down to copies between strided views. This works those copies out
// for a node, and leaves the copying to the backend.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ferrule/plugin.hpp"
#include "kernels/tensor_view.hpp"

namespace ferrule::kernels {

inline constexpr std::array<const char*, 8> kMovementTargets{
    "ferrule.reorder.default", "aten.view.default",          "aten.permute.default", "aten.expand.default",
    "aten.slice.Tensor",       "aten.slice_scatter.default", "aten.cat.default",     "aten.constant_pad_nd.default"};

/// The orders in which the input and the result of a view or a permute are the same bytes.
struct Relabelling {
  DimOrder from;
  DimOrder to;
};

Relabelling relabelling_of(const plugin::Node& node);

struct Move {
  std::optional<size_t> input;  ///< none: one element, `filler`, repeated
  TensorView from;
  TensorView to;  ///< a part of the output, with the shape of `from`
  int64_t filler = 0;

  const void* source(const plugin::Call& call) const { return input ? call.input(*input) : &filler; }
};

/// States the node's orders and returns its moves, to be made in turn. Where an input is allowed to share the output's
/// buffer, its move then has the same source and destination.
std::vector<Move> plan_moves(plugin::Visit& visit, const plugin::Node& node);

}  // namespace ferrule::kernels
