// The floats that fill a case's tensors.
#pragma once

#include <random>

#include "core/data/tensor.hpp"

namespace ferrule::conformance {

enum class Pattern : uint8_t {
  kSmall,       ///< from -1 to 1
  kHalves,      ///< multiples of a half, which tie
  kLarge,       ///< from -10 to 10
  kSpecial,     ///< with many infinities, negative zeros and NaNs
  kPositive,    ///< from 0.25 to 2.25
  kOutliers,    ///< small, but for a few that are larger by many digits
  kZeroRegion,  ///< small, with a band of zeros across each of the last two dims
  kLargeMean,   ///< a small spread around a large number
  kWhole,
  kNearRange,  ///< near the largest and the smallest normal number
  kNearRoot,   ///< near the largest number, or one whose square float32 can still add up
  kLoneNan,    ///< small, but for one NaN
};

/// Every number is one that `precision` can hold.
void fill_floats(const core::Tensor& tensor, Pattern pattern, DType precision, bool may_be_nan,
                 std::mt19937_64& random);

}  // namespace ferrule::conformance
