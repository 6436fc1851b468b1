// A stored payload names the host's constants by keys, so that a program file holds each weight once.
#pragma once

#include <string>

#include "ferrule/plugin.hpp"
#include "format/graph.hpp"
#include "kernels/tensor_view.hpp"

namespace ferrule::xnnpack {

/// The constant's id, then the size and the stride of each dim of the view: "12 8*9 3*1 3*3".
std::string key_of(plugin::Value constant, const kernels::TensorView& view);

/// Gives each tensor that has a key its data instead. That lasts as long as the partition's constants.
void resolve_keys(plugin::Host host, const plugin::Partition& partition, Graph& graph);

}  // namespace ferrule::xnnpack
