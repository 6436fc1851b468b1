#pragma once

#include <vector>

#include "ferrule/plugin.hpp"
#include "kernels/operand.hpp"

namespace ferrule::cpu {

using kernels::Input;
using kernels::Output;
using plugin::Call;
using plugin::Node;
using plugin::Value;
using plugin::Visit;

inline constexpr DTypeSet kFloat32{DType::kFloat32};

void add_elementwise_visitors(std::vector<plugin::Visitor>& visitors);
void add_layer_visitors(std::vector<plugin::Visitor>& visitors);
void add_movement_visitors(std::vector<plugin::Visitor>& visitors);
void add_reduction_visitors(std::vector<plugin::Visitor>& visitors);

/// The floats of an optional input, or null.
inline const float* floats_of(const std::optional<Input>& input, const Call& call) {
  return input ? call.input<float>(input->index) : nullptr;
}

}  // namespace ferrule::cpu
