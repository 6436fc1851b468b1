#include "host/conformance/floats.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace ferrule::conformance {
namespace {

double uniform(std::mt19937_64& random) { return static_cast<double>(random() >> 11U) * 0x1p-52 - 1; }

bool is_in_a_band(const core::Shape& shape, int64_t index) {
  for (size_t back = 1; back <= std::min<size_t>(shape.size(), 2); ++back) {
    const int64_t size = shape[shape.size() - back];
    if (const int64_t place = index % size; place > size / 4 && place <= 2 * size / 3) return true;
    index /= size;
  }
  return false;
}

double near_an_end(double number, DType precision, std::mt19937_64& random) {
  const bool is_half = precision == DType::kFloat16;
  // PyTorch's own formulas overflow float32 in the last few binades, and widen float16.
  const std::array sizes{is_half ? 65504 : 0x1p124, is_half ? 0x1p-13 : 0x1p-120, 1.0};
  return std::copysign(0.5 + std::abs(number) / 2, number) * sizes[random() % sizes.size()];
}

}  // namespace

void fill_floats(const core::Tensor& tensor, Pattern pattern, DType precision, bool may_be_nan,
                 std::mt19937_64& random) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double nan = may_be_nan ? std::numeric_limits<double>::quiet_NaN() : 0.0;
  const std::array special{kInfinity, -kInfinity, -0.0, nan};
  const bool is_half = precision == DType::kFloat16;
  const int64_t count = core::element_count(tensor.type.shape);
  if (count == 0) return;
  const auto any_place = [&] { return static_cast<int64_t>(random() % static_cast<uint64_t>(count)); };
  const std::array places{any_place(), any_place(), any_place()};
  const std::array outliers{is_half ? 1e3 : 1e9, is_half ? -300 : -1e6, is_half ? 100 : 1e3};

  const auto draw = [&](int64_t index) {
    const double number = uniform(random);
    const auto outlier = static_cast<size_t>(std::ranges::find(places, index) - places.begin());
    switch (pattern) {
      case Pattern::kSmall: return number;
      case Pattern::kHalves: return std::round(number * 8) / 2;
      case Pattern::kLarge: return number * 10;
      case Pattern::kSpecial: return random() % 3 == 0 ? special[random() % special.size()] : number * 4;
      case Pattern::kPositive: return 1.25 + number;
      case Pattern::kOutliers: return outlier < outliers.size() ? outliers[outlier] : number;
      case Pattern::kZeroRegion: return is_in_a_band(tensor.type.shape, index) ? 0 : number;
      case Pattern::kLargeMean: return number + (size_of(precision) == 2 ? 20 : 3000);
      case Pattern::kWhole: return std::round(number * 3);
      case Pattern::kNearRange: return near_an_end(number, precision, random);
      case Pattern::kNearRoot: return number * (is_half ? 65504 : 0x1p50);
      case Pattern::kLoneNan: return outlier == 0 ? nan : number;
    }
    return number;
  };
  for (int64_t index = 0; index < count; ++index) {
    const double number = draw(index);
    store_as(tensor.type.dtype, tensor.buffer.mutable_data(), index,
             dispatch(precision, [&]<class T>(T) { return convert<double>(convert<T>(number)); }));
  }
}

}  // namespace ferrule::conformance
