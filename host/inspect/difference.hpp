#pragma once

#include <functional>

#include "core/graph/graph.hpp"
#include "ferrule/reports.hpp"

namespace ferrule::host {

/// Says whether the element at this place in C order is too far off.
using Judge = std::function<bool(int64_t index)>;

/// How two tensors differ, and whether an element does so by too much.
struct Comparison {
  Difference difference;  ///< Its error is the largest among the elements that are off, if any is.
  bool is_off = false;
};

/// The tensors have the value's type, in C order. Equal infinities and two NaNs make no difference.
Comparison compare(const core::Value& value, const core::Tensor& actual, const core::Tensor& expected,
                   const Judge& is_off);

/// For the result of many operators, where a strict bound on rounding would be too wide to find anything. A float may
/// be off by this fraction of its own size, or of the typical size around it if that is more. With an infinite fraction
/// only a stray NaN or infinity is off, and otherwise integers must be equal.
Comparison compare_as_a_model(const core::Value& value, const core::Tensor& actual, const core::Tensor& expected,
                              double fraction);

/// The fraction for a model that is computed in float32.
inline constexpr double kModelTolerance = 5e-4;

}  // namespace ferrule::host
