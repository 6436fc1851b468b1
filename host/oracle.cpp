#include "host/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/quantization.hpp"
#include "host/compiler.hpp"
#include "host/session.hpp"

namespace ferrule::host {
namespace {

DType coarser(DType left, DType right) {
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
    if (left == dtype || right == dtype) return dtype;
  }
  return DType::kFloat32;
}

/// For one operator. docs/conformance.md gives the reasons for the figures.
double tolerance(DType precision, double expected, double largest) {
  // Below its smallest normal number, float16 has a fixed step.
  if (precision == DType::kFloat16) return 2e-3 * std::max(largest, 0x1p-14);
  if (precision == DType::kBFloat16) return 2e-2 * largest;
  return 1e-4 * std::abs(expected) + 1e-5 * std::max(largest, 1.0);
}

}  // namespace

double largest_finite(const core::Tensor& tensor) {
  double largest = 0;
  for (int64_t index = 0, count = core::element_count(tensor.type.shape); index < count; ++index) {
    const auto number = load_as<double>(tensor.type.dtype, tensor.buffer.data(), index);
    if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
  }
  return largest;
}

core::Shape position_of(int64_t index, core::Shape shape) {
  for (auto size = shape.rbegin(); size != shape.rend(); ++size) index /= std::exchange(*size, index % *size);
  return shape;
}

Oracle::Oracle(const core::Graph& graph, std::span<const core::Tensor> inputs, int depth, const PluginInfo& subject,
               BackendSet& reference)
    : depth_(depth), must_match_nan_(subject.propagates_nan) {
  core::Graph open = graph;
  for (const core::Node& node : graph.nodes) {
    if (depth_ > 1) open.outputs.push_back(node.outputs.front());
    if (is_quantize(node)) integer_steps_ = 1;
    const DType result = graph[node.outputs.front()].type.dtype;
    precision_ = coarser(precision_, result == DType::kFloat32 ? subject.precision : result);
  }
  const Plan plan = load(lower(open, reference, {std::string(kReferenceBackend)}), reference);
  expected_ = Session(plan).run(inputs);
  double largest_on_the_way = 0;
  for (const core::Tensor& on_the_way : std::span(expected_).subspan(graph.outputs.size()))
    largest_on_the_way = std::max(largest_on_the_way, largest_finite(on_the_way));
  expected_.resize(graph.outputs.size());
  for (const core::Tensor& output : expected_) largest_.push_back(std::max(largest_on_the_way, largest_finite(output)));
}

Oracle::Fit Oracle::fit_of(size_t output, const core::Tensor& actual, int64_t index) const {
  const DType dtype = actual.type.dtype;
  const std::byte* ours = expected_[output].buffer.data();
  const std::byte* theirs = actual.buffer.data();
  const size_t size = size_of(dtype);
  if (std::equal(ours + index * size, ours + (index + 1) * size, theirs + index * size)) return Fit::kClose;
  const auto right = load_as<double>(dtype, ours, index);
  const auto given = load_as<double>(dtype, theirs, index);
  const auto close_if = [](bool is_close) { return is_close ? Fit::kClose : Fit::kOff; };
  if (!is_float(dtype))
    return close_if(integer_steps_ > 0 && std::abs(given - right) <= static_cast<double>(integer_steps_));
  if (precision_ == DType::kFloat16 && std::isinf(given) &&
      given == static_cast<float>(Float16(static_cast<float>(right * 1.002))))
    return Fit::kExcused;
  if (std::isnan(right)) return std::isnan(given) || must_match_nan_ ? close_if(std::isnan(given)) : Fit::kExcused;
  return close_if(std::isfinite(right) &&
                  std::abs(given - right) <= depth_ * tolerance(precision_, right, largest_[output]));
}

}  // namespace ferrule::host
