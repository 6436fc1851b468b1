#include "host/inspect/difference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "host/inspect/oracle.hpp"

namespace ferrule::host {
namespace {

/// Of the sizes that are not 0, or 0 if there are none.
double median_size(std::vector<double> sizes) {
  std::erase(sizes, 0);
  if (sizes.empty()) return 0;
  const auto middle = sizes.begin() + (std::ssize(sizes) - 1) / 2;
  std::ranges::nth_element(sizes, middle);
  return *middle;
}

/// For each element, the largest of its own size, the median size along each line through it, and that of the whole
/// tensor. An outlier does not move a median, and rows or columns in different units each keep their own.
std::vector<double> typical_sizes(const core::Tensor& tensor) {
  const int64_t count = core::element_count(tensor.type.shape);
  std::vector<double> sizes(count);
  for (int64_t index = 0; index < count; ++index) {
    const auto number = load_as<double>(tensor.type.dtype, tensor.buffer.data(), index);
    sizes[index] = std::isfinite(number) ? std::abs(number) : 0;
  }
  std::vector<double> typical(sizes.size(), median_size(sizes));
  for (int64_t index = 0; index < count; ++index) typical[index] = std::max(typical[index], sizes[index]);
  int64_t stride = count;
  for (const int64_t length : count > 0 ? tensor.type.shape : core::Shape()) {
    stride /= length;
    std::vector<double> line(length);
    for (int64_t number = 0; number < count / length; ++number) {
      const int64_t first = number / stride * stride * length + number % stride;
      for (int64_t place = 0; place < length; ++place) line[place] = sizes[first + place * stride];
      const double median = median_size(line);
      for (int64_t at = first; at < first + length * stride; at += stride) typical[at] = std::max(typical[at], median);
    }
  }
  return typical;
}

}  // namespace

Comparison compare(const core::Value& value, const core::Tensor& actual, const core::Tensor& expected,
                   const Judge& is_off) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const DType dtype = value.type.dtype;
  const double zero = value.quantization ? static_cast<double>(value.quantization->zero_point()) : 0;
  Comparison comparison;
  Difference& difference = comparison.difference;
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
    const bool is_this_off = is_off(index);
    if (std::pair(is_this_off, error) <= std::pair(comparison.is_off, difference.largest_error)) continue;
    comparison.is_off = is_this_off;
    worst = index;
    difference = {.largest_error = error, .actual = given, .expected = right};
  }
  if (difference.largest_error == 0) return comparison;
  difference.position = position_of(worst, value.type.shape);
  difference.snr = static_cast<double>(10 * std::log10(signal / noise));
  return comparison;
}

Comparison compare_as_a_model(const core::Value& value, const core::Tensor& actual, const core::Tensor& expected,
                              double fraction) {
  const DType dtype = value.type.dtype;
  const std::vector<double> sizes =
      is_float(dtype) && std::isfinite(fraction) ? typical_sizes(expected) : std::vector<double>();
  return compare(value, actual, expected, [&](int64_t index) {
    const double error = std::abs(load_as<double>(dtype, actual.buffer.data(), index) -
                                  load_as<double>(dtype, expected.buffer.data(), index));
    if (!std::isfinite(error)) return true;
    return std::isfinite(fraction) && (sizes.empty() || error > fraction * sizes[index]);
  });
}

}  // namespace ferrule::host
