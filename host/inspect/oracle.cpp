#include "host/inspect/oracle.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/graph/quantization.hpp"
#include "core/passes/passes.hpp"
#include "host/compiler/lowering.hpp"
#include "host/runtime/runner.hpp"

namespace ferrule::host {
namespace {

DType coarser(DType left, DType right) {
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
    if (left == dtype || right == dtype) return dtype;
  }
  return DType::kFloat32;
}

bool is_whole(DType dtype, const core::Buffer& buffer) {
  for (int64_t index = 0, count = static_cast<int64_t>(buffer.size() / size_of(dtype)); index < count; ++index) {
    if (const auto number = load_as<double>(dtype, buffer.data(), index); number != std::trunc(number)) return false;
  }
  return true;
}

bool adds_only_whole_numbers(const core::Graph& graph, std::span<const core::Tensor> inputs) {
  constexpr std::array<std::string_view, 12> kTargets{
      core::kReorder,    "aten.convolution.default", "aten.linear.default", "aten.addmm.default",
      "aten.mm.default", "aten.bmm.default",         "aten.add.Tensor",     "aten.sub.Tensor",
      "aten.mul.Tensor", "aten.sum.dim_IntList",     "aten.cumsum.default", "aten.relu.default"};
  const auto adds = [&](const core::Node& node) { return std::ranges::count(kTargets, node.op->name) > 0; };
  const auto is_whole_input = [](const core::Tensor& input) { return is_whole(input.type.dtype, input.buffer); };
  const auto is_whole_if_constant = [](const core::Value& value) {
    return !value.constant || is_whole(value.type.dtype, *value.constant);
  };
  return std::ranges::all_of(graph.nodes, adds) && std::ranges::all_of(inputs, is_whole_input) &&
         std::ranges::all_of(graph.values, is_whole_if_constant);
}

}  // namespace

core::Shape position_of(int64_t index, core::Shape shape) {
  for (auto size = shape.rbegin(); size != shape.rend(); ++size) index /= std::exchange(*size, index % *size);
  return shape;
}

Oracle::Oracle(const core::Graph& graph, std::span<const core::Tensor> inputs, int depth, const PluginInfo& subject,
               BackendSet& reference)
    : depth_(depth), must_match_nan_(subject.propagates_nan) {
  for (const core::Node& node : graph.nodes) {
    if (is_quantize(node)) integer_steps_ = 1;
    const DType result = graph[node.outputs.front()].type.dtype;
    precision_ = coarser(precision_, result == DType::kFloat32 ? subject.precision : result);
  }
  has_whole_sums_ = precision_ == DType::kFloat32 && adds_only_whole_numbers(graph, inputs);

  core::Graph bounded = graph;
  const auto bounds = append_error_bounds(bounded, Rounding::of(precision_), subject.precision);
  for (const std::optional<core::ValueId>& bound : bounds) {
    if (bound) bounded.outputs.push_back(*bound);
  }
  remove_dead_code(bounded);
  const Plan plan = load(lower(bounded, reference, {.backends = {std::string(kReferenceBackend)}}), reference);
  expected_ = Runner(plan).run(inputs);
  size_t next = bounds.size();
  for (const auto& bound : bounds) bounds_.push_back(bound ? std::optional(expected_[next++]) : std::nullopt);
  expected_.resize(bounds.size());
}

double Oracle::tolerance_of(size_t output, int64_t index, double right) const {
  const std::optional<core::Tensor>& bounds = bounds_[output];
  const double bound = bounds ? load_as<double>(bounds->type.dtype, bounds->buffer.data(), index) : 0;
  // With so small a bound, every partial sum is far below 2^24.
  if (has_whole_sums_ && bound < 1) return 0;
  const Rounding rounding = Rounding::of(precision_);
  return bound + rounding.smallest + (std::isfinite(right) ? depth_ * rounding.result * std::abs(right) : 0);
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
  if (given == right || (std::isnan(given) && std::isnan(right))) return Fit::kClose;
  const double tolerance = tolerance_of(output, index, right);
  if (!std::isfinite(tolerance)) return Fit::kExcused;
  if (std::isnan(right)) return must_match_nan_ ? Fit::kOff : Fit::kExcused;
  // At the end of float16's range, a rounding error decides between a number and an infinity.
  constexpr double kLargestHalf = 65504;
  const auto is_at_the_end = [&](double number) { return std::abs(number) + tolerance >= kLargestHalf; };
  if (precision_ == DType::kFloat16 && given * right > 0 && is_at_the_end(given) && is_at_the_end(right) &&
      (std::isinf(given) || (std::isinf(right) && dtype == DType::kFloat16 && bounds_[output])))
    return Fit::kExcused;
  return close_if(std::abs(given - right) <= tolerance);
}

}  // namespace ferrule::host
