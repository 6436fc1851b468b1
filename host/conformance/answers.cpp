#include "host/conformance/answers.hpp"

#include <algorithm>

#include "core/data/check.hpp"
#include "host/conformance/fault.hpp"

namespace ferrule::conformance {

bool are_identical(std::span<const core::Tensor> left, std::span<const core::Tensor> right) {
  return std::ranges::equal(left, right, [](const core::Tensor& one, const core::Tensor& other) {
    return one.buffer.text() == other.buffer.text();
  });
}

void check_answers(const host::Oracle& oracle, std::span<const core::Tensor> actual, const char* kind,
                   std::string_view when, std::byte unwritten) {
  for (size_t output = 0; output < oracle.expected().size(); ++output) {
    const core::Tensor& expected = oracle.expected()[output];
    const DType dtype = expected.type.dtype;
    for (int64_t index = 0, count = core::element_count(expected.type.shape); index < count; ++index) {
      if (oracle.fit_of(output, actual[output], index) != host::Oracle::Fit::kOff) continue;
      const auto text_of = [&](const core::Tensor& tensor) {
        return is_float(dtype) ? fmt::format("{:.7g}", load_as<double>(dtype, tensor.buffer.data(), index))
                               : fmt::to_string(load_as<int64_t>(dtype, tensor.buffer.data(), index));
      };
      const auto bytes = actual[output].buffer.bytes().subspan(index * size_of(dtype), size_of(dtype));
      const bool is_unwritten = std::ranges::all_of(bytes, [&](std::byte byte) { return byte == unwritten; });
      throw Fault(kind,
                  fmt::format("{}element {} of output {} {}, but should be {}", when,
                              host::position_of(index, expected.type.shape), output,
                              is_unwritten ? "was never written" : "is " + text_of(actual[output]), text_of(expected)));
    }
  }
}

}  // namespace ferrule::conformance
