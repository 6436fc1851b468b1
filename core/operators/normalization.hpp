#pragma once

#include <string_view>

#include "core/operators/builder.hpp"

namespace ferrule::core {

inline constexpr std::string_view kBatchNorm = "aten.batch_norm.default";

/// x * scale + shift, with one of each for every channel.
struct ChannelAffine {
  Traced scale;
  Traced shift;
};

/// Appends the nodes that work out what a batch-norm node does to its input.
ChannelAffine batch_norm_affine(Builder& builder, const Node& norm);

}  // namespace ferrule::core
