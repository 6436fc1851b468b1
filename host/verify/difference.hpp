#pragma once

#include "core/graph.hpp"
#include "ferrule/reports.hpp"

namespace ferrule::host {

/// The tensors have the value's type, in C order. Equal infinities and two NaNs make no difference.
Difference difference_of(const core::Value& value, const core::Tensor& actual, const core::Tensor& expected);

/// Whether the result of many operators is too far off. Only float32 and exact integers have a tolerance for that: of
/// anything coarser, only a NaN or an infinity is too far.
bool is_off_as_a_model(const Difference& difference, const core::Tensor& expected, bool is_coarse);

}  // namespace ferrule::host
