#include "host/conformance/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/check.hpp"
#include "core/quantization.hpp"
#include "host/compiler.hpp"
#include "host/conformance/fault.hpp"
#include "host/session.hpp"

namespace ferrule::conformance {
namespace {

double largest_finite(const core::Tensor& tensor) {
  double largest = 0;
  for (int64_t index = 0, count = core::element_count(tensor.type.shape); index < count; ++index) {
    const auto number = load_as<double>(tensor.type.dtype, tensor.buffer.data(), index);
    if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
  }
  return largest;
}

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

core::Shape position_of(int64_t index, core::Shape shape) {
  for (auto size = shape.rbegin(); size != shape.rend(); ++size) index /= std::exchange(*size, index % *size);
  return shape;
}

}  // namespace

Answers::Answers(const Case& test, std::span<const core::Tensor> inputs, const PluginInfo& subject,
                 host::BackendSet& reference)
    : precision_(DType::kFloat32), depth_(test.depth), must_match_nan_(subject.propagates_nan) {
  core::Graph graph = test.graph;
  for (const core::Node& node : test.graph.nodes) {
    if (depth_ > 1) graph.outputs.push_back(node.outputs.front());
    if (is_quantize(node)) integer_steps_ = 1;
    const DType result = graph[node.outputs.front()].type.dtype;
    precision_ = coarser(precision_, result == DType::kFloat32 ? subject.precision : result);
  }
  const host::Plan plan = load(lower(graph, reference, {std::string(host::kReferenceBackend)}), reference);
  expected_ = host::Session(plan).run(inputs);
  for (const core::Tensor& on_the_way : std::span(expected_).subspan(test.graph.outputs.size())) {
    largest_on_the_way_ = std::max(largest_on_the_way_, largest_finite(on_the_way));
  }
  expected_.resize(test.graph.outputs.size());
}

void Answers::check(std::span<const core::Tensor> actual, const char* kind, std::string_view when,
                    std::byte unwritten) const {
  for (size_t output = 0; output < expected_.size(); ++output) {
    const auto& [dtype, shape] = expected_[output].type;
    const std::byte* ours = expected_[output].buffer.data();
    const std::byte* theirs = actual[output].buffer.data();
    const double largest = std::max(largest_on_the_way_, largest_finite(expected_[output]));
    const size_t size = size_of(dtype);
    const auto is_close = [&](int64_t index) {
      if (std::equal(ours + index * size, ours + (index + 1) * size, theirs + index * size)) return true;
      const auto right = load_as<double>(dtype, ours, index);
      const auto given = load_as<double>(dtype, theirs, index);
      if (!is_float(dtype)) return integer_steps_ > 0 && std::abs(given - right) <= static_cast<double>(integer_steps_);
      // A backend that computes in float16 overflows where float32 would not.
      if (precision_ == DType::kFloat16 && std::isinf(given) &&
          given == static_cast<float>(Float16(static_cast<float>(right * 1.002))))
        return true;
      if (std::isnan(right)) return std::isnan(given) || !must_match_nan_;
      return std::isfinite(right) && std::abs(given - right) <= depth_ * tolerance(precision_, right, largest);
    };
    for (int64_t index = 0, count = core::element_count(shape); index < count; ++index) {
      if (is_close(index)) continue;
      const auto text_of = [&](const std::byte* data) {
        return is_float(dtype) ? fmt::format("{:.7g}", load_as<double>(dtype, data, index))
                               : fmt::to_string(load_as<int64_t>(dtype, data, index));
      };
      const bool is_unwritten = std::all_of(theirs + index * size, theirs + (index + 1) * size,
                                            [&](std::byte byte) { return byte == unwritten; });
      throw Fault(kind,
                  fmt::format("{}element {} of output {} {}, but should be {}", when, position_of(index, shape), output,
                              is_unwritten ? "was never written" : "is " + text_of(theirs), text_of(ours)));
    }
  }
}

}  // namespace ferrule::conformance
