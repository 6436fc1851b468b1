#include "host/verify/difference.hpp"

#include <cmath>
#include <limits>

#include "host/oracle.hpp"

namespace ferrule::host {

Difference difference_of(const core::Value& value, const core::Tensor& actual, const core::Tensor& expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const DType dtype = value.type.dtype;
  const double zero = value.quantization ? static_cast<double>(value.quantization->zero_point()) : 0;
  Difference difference;
  int64_t worst = 0;
  long double signal = 0;
  long double noise = 0;
  for (int64_t index = 0, count = core::element_count(value.type.shape); index < count; ++index) {
    const auto given = load_as<double>(dtype, actual.buffer.data(), index);
    const auto right = load_as<double>(dtype, expected.buffer.data(), index);
    if (std::isfinite(right)) signal += static_cast<long double>(right - zero) * (right - zero);
    if (given == right || (std::isnan(given) && std::isnan(right))) continue;
    const double error = std::isnan(given - right) ? kInfinity : std::abs(given - right);
    noise += static_cast<long double>(error) * error;
    if (error <= difference.largest_error) continue;
    worst = index;
    difference = {.largest_error = error, .actual = given, .expected = right};
  }
  if (difference.largest_error == 0) return difference;
  difference.position = position_of(worst, value.type.shape);
  difference.snr = static_cast<double>(10 * std::log10(signal / noise));
  return difference;
}

bool is_off_as_a_model(const Difference& difference, const core::Tensor& expected, bool is_coarse) {
  if (is_coarse) return std::isinf(difference.largest_error);
  return difference.largest_error > (is_float(expected.type.dtype) ? 5e-4 * largest_finite(expected) : 0);
}

}  // namespace ferrule::host
