#pragma once

#include <string_view>
#include <vector>

#include "step.hpp"

namespace ferrule::vulkan {

/// One row of the table of visitors.
struct Row {
  std::string_view target;
  DTypeSet dtypes;
  void (*visit)(Step& step, const Node& node);
};

inline constexpr DTypeSet kGpuFloats{DType::kFloat16, DType::kBFloat16, DType::kFloat32};
inline constexpr DTypeSet kGpuNumbers = kGpuFloats | kIntegers;
inline constexpr DTypeSet kGpuDTypes = kGpuNumbers | DTypeSet{DType::kBool};

std::vector<Row> attention_visitors();
std::vector<Row> elementwise_visitors();
std::vector<Row> movement_visitors();
std::vector<Row> product_visitors();
std::vector<Row> reduction_visitors();

}  // namespace ferrule::vulkan
